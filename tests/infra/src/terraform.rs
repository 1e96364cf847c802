//! Terraform, or OpenTofu with `TERRAFORM=tofu`, in the complete example of a packaged module.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::Value;
use startline_harness::{Process, command, repository, run, scratch_dir, tool, within};

/// The provider watches each new or deleted queue for half a minute.
const LIMIT: Duration = Duration::from_mins(10);

pub struct Terraform {
    folder: PathBuf,
    env: Vec<(&'static str, String)>,
}

impl Terraform {
    pub async fn init(
        env: Vec<(&'static str, String)>,
        variables: &Value,
        overrides: &Value,
    ) -> Self {
        let root = scratch_dir("terraform");
        let version = env!("CARGO_PKG_VERSION");
        let module =
            repository().join(format!("target/dist/dev/startline-terraform-{version}.zip"));
        let mut unpack = command("sh");
        // Python's unzip drops the modes.
        let script = "python3 -m zipfile --extract \"$0\" . && chmod +x infra/examples/*/*.sh";
        unpack.current_dir(&root).args(["-c", script]).arg(module);
        run(unpack).await.success();

        let this = Self { folder: root.join("infra/examples/complete"), env };
        this.add_file("terraform.tfvars.json", variables);
        this.add_file("override.tf.json", overrides);
        this.run(&["init", "-no-color"]).await;
        this
    }

    pub fn add_file(&self, name: &str, content: &Value) {
        fs::write(self.path(name), content.to_string()).expect("a writable copy");
    }

    /// Where a path in the configuration leads.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.join(relative)
    }

    /// Everything that the command printed. It must succeed.
    pub async fn run(&self, arguments: &[&str]) -> String {
        self.run_expecting(true, arguments).await
    }

    /// Everything that the command printed. It must fail.
    pub async fn fail(&self, arguments: &[&str]) -> String {
        self.run_expecting(false, arguments).await
    }

    async fn run_expecting(&self, success: bool, arguments: &[&str]) -> String {
        let name = std::env::var("TERRAFORM").unwrap_or_else(|_| "terraform".into());
        let mut program = command(tool(&name));
        program.current_dir(&self.folder).args(arguments).envs(self.env.clone());
        program.env("TF_CLI_CONFIG_FILE", repository().join(".tools/infra/terraformrc"));
        program.env("CHECKPOINT_DISABLE", "1").env("TF_INPUT", "0");
        let (start, process) = (Instant::now(), Process::spawn(&name, program));
        let status = within(LIMIT, &name, async || process.exit_status()).await;
        assert_eq!(status.success(), success, "{name} {arguments:?}");
        println!("{name} {} took {:.0?}", arguments[0], start.elapsed());
        process.log()
    }

    /// Makes a plan that must be empty, and returns all that the saved plan holds.
    pub async fn empty_plan(&self) -> String {
        self.run(&["plan", "-no-color", "-detailed-exitcode", "-out=plan.zip"]).await;
        let mut unpack = command("sh");
        let script = "python3 -m zipfile --extract plan.zip plan && cat plan/tfplan plan/tfstate*";
        unpack.current_dir(&self.folder).args(["-c", script]);
        run(unpack).await.success()
    }

    pub fn state(&self) -> String {
        fs::read_to_string(self.folder.join("terraform.tfstate")).expect("a state")
    }

    /// A resource's attributes in the state. `key` is that of `for_each`.
    pub fn resource(&self, kind: &str, name: &str, key: Option<&str>) -> Value {
        let state: Value = serde_json::from_str(&self.state()).expect("a state");
        let mut resources = state["resources"].as_array().into_iter().flatten();
        let resource = resources.find(|it| it["type"] == kind && it["name"] == name);
        let mut instances =
            resource.and_then(|it| it["instances"].as_array()).into_iter().flatten();
        let instance = instances.find(|it| it["index_key"].as_str() == key);
        instance.unwrap_or_else(|| panic!("no {kind}.{name} {key:?}"))["attributes"].clone()
    }
}
