//! The harness's control plane, with what it takes to run real pods.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use startline_harness::{
    Cluster, Pki, Process, command, eventually, repository, run, scratch_file, tool,
};
use tokio::net::{TcpListener, TcpStream};

use crate::site::Dist;

const LAST_VERSION: &str = "0.1.0";
/// The address of the Service `kubernetes`. node/init.sh puts both on the loopback device.
const API_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
pub const GITHUB_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 2);

const WORKLOAD_CONTROLLERS: &str = "deployment-controller,replicaset-controller,statefulset-controller,\
    job-controller,\
    cronjob-controller,root-ca-certificate-publisher-controller,ephemeral-volume-controller,\
    persistentvolume-binder-controller,persistentvolumeclaim-protection-controller";

pub struct Node {
    pub cluster: Cluster,
    _processes: [Process; 4],
}

impl Node {
    pub async fn start(last_release: &Dist, images: &[PathBuf]) -> Self {
        // First, since outside our own network namespace nothing may listen on all addresses.
        let service = TcpListener::bind((API_ADDRESS, 443)).await;
        let service = service.expect("this program runs only through `make e2e`");
        let pki = Pki::new(&[&API_ADDRESS.to_string()]);
        let (cluster, containerd) =
            tokio::join!(start_control_plane(&pki), start_containerd(last_release, images));
        tokio::spawn(forward(service, (API_ADDRESS, cluster.address().port()).into()));

        let root_ca = format!("--root-ca-file={}", scratch_file("ca.crt", &pki.ca).display());
        let controllers = format!("--controllers={WORKLOAD_CONTROLLERS}");
        let start = |name: &str, flags: &[&str]| {
            let mut program = command(tool(name));
            program.arg("--kubeconfig").arg(cluster.admin_kubeconfig()).args(flags);
            Process::spawn(name, program)
        };
        let (alone, no_port) = ("--leader-elect=false", "--secure-port=0");
        let processes = [
            containerd,
            start("kube-controller-manager", &[alone, no_port, &controllers, &root_ca]),
            start("kube-scheduler", &[alone, no_port]),
            start(
                "kubelet",
                &[
                    "--config=tests/e2e/node/kubelet.yaml",
                    "--hostname-override=node",
                    "--node-ip=10.96.0.2",
                ],
            ),
        ];
        let node = Self { cluster, _processes: processes };
        let ready = ["wait", "--for=condition=Ready", "node/node", "--timeout=5s"];
        eventually("the node", async || node.cluster.kubectl(&ready).await.status.success()).await;
        node
    }
}

async fn start_control_plane(for_pods: &Pki) -> Cluster {
    let certificate = scratch_file("service.crt", &for_pods.certificate);
    let key = scratch_file("service.key", &for_pods.key);
    Cluster::private(&[
        "--bind-address=0.0.0.0",
        &format!("--tls-sni-cert-key={},{}:{API_ADDRESS}", certificate.display(), key.display()),
        "--kubelet-preferred-address-types=InternalIP",
        // No node controller runs here to lift the taint of a new node.
        "--disable-admission-plugins=TaintNodesByCondition",
    ])
    .await
}

async fn start_containerd(last_release: &Dist, images: &[PathBuf]) -> Process {
    let mut daemon = containerd_program("containerd");
    daemon.arg("--config=tests/e2e/node/containerd.toml");
    let daemon = Process::spawn("containerd", daemon);
    eventually("containerd", async || Path::new("/run/containerd/containerd.sock").exists()).await;
    let ctr = async |arguments: &[&str]| {
        let mut ctr = containerd_program("ctr");
        ctr.args(["--namespace=k8s.io", "images"]).args(arguments);
        run(ctr).await.success();
    };
    // Its archive has the same name in it as the present one's.
    ctr(&["import", last_release.image().to_str().expect("UTF-8")]).await;
    let [packaged, own] =
        ["localhost/startline", last_release.1].map(|it| format!("{it}:{LAST_VERSION}"));
    ctr(&["tag", &packaged, &own]).await;
    for image in images {
        ctr(&["import", image.to_str().expect("UTF-8")]).await;
    }
    daemon
}

fn containerd_program(name: &str) -> Command {
    let (tools, folder) = (repository().join(".tools"), "containerd/usr/bin");
    let mut program = command(tools.join(folder).join(name));
    let path = [tools.join(folder), tools.join("bin"), "/usr/bin".into(), "/bin".into()];
    program.env("PATH", std::env::join_paths(path).expect("no colon in the repository's path"));
    program
}

/// kube-proxy's part.
async fn forward(listener: TcpListener, to: SocketAddr) {
    while let Ok((mut client, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut server = TcpStream::connect(to).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
