//! Makes sure that no child and no scratch file outlives this process, even after SIGKILL.
//!
//! All children join the process group of a shell that waits on a pipe from us. However we end,
//! the kernel closes that pipe and the shell kills its group. A second shell waits in the same
//! way for the first, then removes the scratch folder.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

struct Reaper {
    group_leader: Child,
    _janitor: Child,
    scratch: PathBuf,
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| {
    let scratch = tempfile::Builder::new().prefix("startline-").tempdir();
    let scratch = scratch.expect("a scratch folder").keep();
    let mut group_leader = shell("read -r _; kill -KILL 0")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("sh starts");
    let _janitor = shell(r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#)
        .arg(&scratch)
        .stdin(group_leader.stdout.take().expect("piped"))
        .stdout(Stdio::null())
        .spawn()
        .expect("sh starts");
    Reaper { group_leader, _janitor, scratch }
});

fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).process_group(0).stderr(Stdio::null());
    shell
}

/// Ties the life of the command's process to ours.
pub(crate) fn adopt(command: &mut Command) {
    command.process_group(REAPER.group_leader.id().cast_signed());
}

/// A path that nothing has used yet, and that is removed when this process ends.
pub(crate) fn scratch_path(name: &str) -> PathBuf {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    REAPER.scratch.join(format!("{}-{name}", NEXT.fetch_add(1, Ordering::Relaxed)))
}

/// A new folder that is removed when this process ends.
pub fn scratch_dir(name: &str) -> PathBuf {
    let path = scratch_path(name);
    std::fs::create_dir(&path).expect("a scratch folder");
    path
}

/// A new file that is removed when this process ends.
pub fn scratch_file(name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch_path(name);
    std::fs::write(&path, content).expect("a scratch file");
    path
}
