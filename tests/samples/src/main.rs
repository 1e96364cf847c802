use anyhow::Context;
use startline_samples::{Company, fill};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let url = std::env::args().nth(1).context("usage: startline-samples DATABASE_URL [JOBS]")?;
    let jobs =
        std::env::args().nth(2).map_or(Ok(30_000), |it| it.parse()).context("JOBS is a number")?;
    let namespaces = ["sample-apps", "sample-platform"].map(String::from).into();
    fill(&url, &Company { repositories: 12, namespaces }, jobs, 30).await
}
