//! The webhook's first invocation under the Lambda emulator, which starts the process for it.
//!
//! Seven round trips must follow one another: TCP, TLS and DescribeCluster; then TCP, TLS, the list
//! of sets and the apply. The secret is read beside them.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::{Map, json};
use startline_aws_double::{ACCESS_KEY_ID, AwsDouble, FrontDoor, Upstream};
use startline_harness::{
    Cluster, Emulator, Install, Pki, WEBHOOK_SECRET, binary, command, run, scratch_dir,
    scratch_file,
};

use crate::{
    Size,
    bare::Bare,
    delivery::Delivery,
    distance::Proxy,
    report,
    site::{SET, install_with_set, unlimited_github},
    stats::Runs,
    usage,
};

const ROUND_TRIP: Duration = Duration::from_millis(20);
const ROUND_TRIPS: u32 = 7;
/// Reading these is part of a real cold start.
const SYSTEM_CAS: [&str; 2] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

/// AWS and an EKS cluster, both behind TLS and [`ROUND_TRIP`] away.
struct Region {
    aws: AwsDouble,
    aws_url: String,
    eks: FrontDoor,
    pki: Pki,
    install: Install,
    _proxies: [Proxy; 3],
}

pub async fn measure(size: Size) {
    let cluster = Cluster::private(&[]).await;
    let region = Region::new(install_with_set(&cluster, &unlimited_github().await).await).await;
    let function = region.function();

    // This one also warms up the API server, and leaves a token for the floor.
    let emulator = Emulator::start("webhook", &function).await;
    for _ in 0..size.of(200) {
        invoke(&emulator).await;
    }
    let peak = usage::peak(usage::child(emulator.process.id()));

    let (mut ours, mut floor) = (Runs::default(), Runs::default());
    for run in 0..size.of(21) {
        ours.add(run, [invoke(&Emulator::start("webhook", &function).await).await]);
        floor.add(run, [region.bare_round_trips().await]);
    }
    let ours = ours.each(50);
    let delays = vec![(ROUND_TRIP * ROUND_TRIPS).as_secs_f64() * 1000.0; ours.len()];
    report::line("process start to first reply", report::time(&ours));
    report::ratio(
        "  floor: 7 round trips, made by a running client",
        &ours,
        &floor.each(50),
        Some(1.3),
    );
    report::ratio("  floor: 7 times 20 ms, and no work at all", &ours, &delays, Some(1.3));
    report::at_most("the function's peak memory, under Lambda", peak, 24.0, "MiB");
    zips().await;
}

async fn invoke(emulator: &Emulator) -> Duration {
    let delivery = Delivery::queued(SET);
    let headers = delivery.headers().map(|(name, value)| (name.to_owned(), value.into()));
    let event = json!({
        "rawPath": "/",
        "requestContext": {"http": {"method": "POST"}},
        "headers": Map::from_iter(headers),
        "body": String::from_utf8_lossy(&delivery.body),
    });
    let began = Instant::now();
    let reply = emulator.invoke(&event).await;
    let took = began.elapsed();
    let is_stored = reply["body"].as_str().is_some_and(|body| body.contains(r#""stored""#));
    assert!(reply["statusCode"] == 200 && is_stored, "{reply}");
    took
}

async fn zips() {
    let (folder, webhook) = (scratch_dir("zips"), binary("startline-webhook"));
    let mut package = command("python3");
    package.args(["packaging/package.py", "zips", "--any-glibc", "--out"]).arg(&folder);
    package.arg("--programs").arg(webhook.parent().expect("a folder"));
    run(package).await.success();
    let mut zips: Vec<_> = fs::read_dir(folder).expect("the zips").flatten().collect();
    zips.sort_by_key(fs::DirEntry::file_name);
    for zip in zips {
        let size = zip.metadata().expect("a file").len() as f64 / f64::from(1 << 20);
        report::at_most(&zip.file_name().to_string_lossy(), size, 8.0, "MiB");
    }
}

impl Region {
    async fn new(install: Install) -> Self {
        let (aws, pki, cluster) =
            (AwsDouble::start().await, Pki::new(&["127.0.0.1"]), &install.cluster);
        let (url, token) = (cluster.url(), cluster.function_token());
        let upstream = Upstream { url, token, ca_pem: cluster.pki().ca.clone() };
        let eks = aws.add_cluster("ci", upstream).await;
        let far_eks = Proxy::delaying(eks.address(), ROUND_TRIP).await;
        eks.publish_at(far_eks.address);

        let address = aws.url().trim_start_matches("http://").parse().expect("an address");
        let tls = Proxy::with_tls(address, &pki).await;
        let far_aws = Proxy::delaying(tls.address, ROUND_TRIP).await;
        let aws_url = format!("https://{}", far_aws.address);
        Self { aws, aws_url, eks, pki, install, _proxies: [far_eks, tls, far_aws] }
    }

    fn function(&self) -> Command {
        let system = SYSTEM_CAS.iter().find_map(|path| fs::read_to_string(path).ok());
        let authorities = system.expect("the system's CAs") + &self.pki.ca;
        let mut function = command(binary("startline-webhook"));
        function
            .envs(self.aws.env())
            .env("AWS_ENDPOINT_URL", &self.aws_url)
            .env("SSL_CERT_FILE", scratch_file("authorities.pem", authorities))
            .env("STARTLINE_EKS_CLUSTER", "ci")
            .env("STARTLINE_NAMESPACES", &self.install.name)
            .env("STARTLINE_SPOOL_URL", self.aws.queue_url())
            .env("STARTLINE_WEBHOOK_SECRET_ARN", self.aws.put_secret("webhook", WEBHOOK_SECRET));
        function
    }

    /// The same calls on new connections, with nothing to start, load or sign.
    async fn bare_round_trips(&self) -> Duration {
        let (aws, job) = (self.pki.client(), Delivery::queued(SET).job);
        let token = self.eks.tokens().into_iter().next().expect("a token that was accepted");
        let signed = format!("AWS4-HMAC-SHA256 Credential={ACCESS_KEY_ID}/");
        let began = Instant::now();

        let describe = aws.get(format!("{}/clusters/ci", self.aws_url));
        let reply = describe.header("authorization", signed).send().await.expect("AWS answers");
        let reply: serde_json::Value = reply.json().await.expect("a description");
        let cluster = json!({
            "server": reply["cluster"]["endpoint"],
            "certificate-authority-data": reply["cluster"]["certificateAuthority"]["data"],
        });
        let client = client_for(&cluster, &token).await;
        let list = http::Request::get(self.install.path("scalesets")).body(Vec::new());
        client.request_text(list.expect("a request")).await.expect("the sets");
        Bare::new(client, &self.install.name).apply(job).await;
        began.elapsed()
    }
}

async fn client_for(cluster: &serde_json::Value, token: &str) -> kube::Client {
    let file = json!({
        "current-context": "eks",
        "contexts": [{"name": "eks", "context": {"cluster": "eks", "user": "eks"}}],
        "users": [{"name": "eks", "user": {"token": token}}],
        "clusters": [{"name": "eks", "cluster": cluster}],
    });
    let file = serde_json::from_value(file).expect("a kubeconfig");
    let config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await;
    startline_cluster::client::new(config.expect("a usable kubeconfig")).expect("a client")
}
