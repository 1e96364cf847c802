//! Writes the CRDs into the chart: `make generate`.

fn main() -> std::io::Result<()> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/startline/crds");
    std::fs::create_dir_all(folder)?;
    for (file, yaml) in startline_cluster::crds::manifests() {
        std::fs::write(format!("{folder}/{file}"), yaml)?;
    }
    Ok(())
}
