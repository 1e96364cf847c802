//! Child processes, with their output kept and shown when a test fails.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::sys::{ptrace, wait::waitpid};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde_json::Value;

use crate::reaper::{adopt, scratch_path};
use crate::{PATIENCE, eventually, repository};

const LINES_SHOWN: usize = 40;

/// A command that inherits nothing of the developer's environment but `PATH`, so that it can
/// reach neither their cluster nor their AWS account.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .env("HOME", scratch_path("home"))
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .current_dir(repository())
        .stdin(Stdio::null());
    adopt(&mut command);
    command
}

/// A copy of a command that was made by [`command`], to run it once more.
pub fn again(original: &Command) -> Command {
    let mut copy = command(original.get_program());
    copy.args(original.get_args()).envs(variables(original));
    copy
}

pub(crate) fn variables(command: &Command) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    command.get_envs().filter_map(|(name, value)| Some((name, value?)))
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self.stdout
    }

    /// The standard error of a command that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!self.status.success(), "expected a failure, but got\n{}", self.stdout);
        self.stderr
    }
}

/// Runs a command to its end.
pub async fn run(command: Command) -> Output {
    let name = command.get_program().display().to_string();
    let finished = tokio::process::Command::from(command).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, finished)
        .await
        .unwrap_or_else(|_| panic!("{name} did not end within {PATIENCE:?}"))
        .unwrap_or_else(|error| panic!("{name} did not start: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A running program. Dropping it kills it.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    /// Starts a command that was made by [`command`].
    pub fn spawn(name: &str, mut command: Command) -> Self {
        let log = scratch_path(&format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log).expect("a log file");
        command.stdout(file.try_clone().expect("a second handle")).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("{name} did not start: {error}"));
        Self { name: name.into(), child: Mutex::new(child), log }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// Everything written to standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The lines of the log that are JSON objects.
    pub fn json_log(&self) -> Vec<Value> {
        let log = self.log();
        let values = log.lines().filter_map(|line| serde_json::from_str(line).ok());
        values.filter(Value::is_object).collect()
    }

    /// Waits for a log line with this `message`.
    pub async fn logged(&self, message: &str) -> Value {
        eventually(&format!("{} to log {message:?}", self.name), async || {
            let exit = self.exit_status();
            let line = self.json_log().into_iter().find(|line| line["message"] == message);
            assert!(line.is_some() || exit.is_none(), "{} ended: {exit:?}", self.name);
            line
        })
        .await
    }

    /// The address that one of our servers says it listens on.
    pub async fn listening(&self) -> SocketAddr {
        let line = self.logged("listening").await;
        let address = line["address"].as_str().and_then(|address| address.parse().ok());
        address.unwrap_or_else(|| panic!("no address in {line}"))
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().expect("the child's status")
    }

    pub async fn exited(&self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name), async || self.exit_status()).await
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.exited().await
    }

    /// Ends it with no chance to clean up.
    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
        let _ = self.child.lock().wait();
    }

    /// Stops it in its tracks, as a frozen Lambda or a paused VM is.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// Stops its main thread alone for as long as `meanwhile` takes, as endless work there would.
    pub async fn with_main_thread_held(&self, meanwhile: impl Future<Output = ()>) {
        let thread = Pid::from_raw(self.id().cast_signed());
        ptrace::seize(thread, ptrace::Options::empty()).expect("the right to trace a child");
        ptrace::interrupt(thread).expect("a traced thread");
        waitpid(thread, None).expect("a stopped thread");
        meanwhile.await;
        ptrace::detach(thread, None).expect("a stopped thread");
    }

    /// Sends SIGINT, as Ctrl-C does.
    pub fn interrupt(&self) {
        self.signal(Signal::SIGINT);
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        // Once it has been waited for, its id may be someone else's.
        if matches!(child.try_wait(), Ok(None)) {
            let _ = kill(Pid::from_raw(child.id().cast_signed()), signal);
        }
    }

    #[track_caller]
    pub(crate) fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended with {status}\n{}", self.name, self.log_tail());
        }
    }

    /// Copies the log out of the scratch folder, which goes when the tests end.
    fn keep_log(&self) -> Option<PathBuf> {
        let test = std::thread::current().name()?.replace("::", "-");
        let folder = repository().join("target/failed-tests").join(test);
        let copy = folder.join(self.log.file_name()?);
        fs::create_dir_all(folder).and_then(|()| fs::copy(&self.log, &copy)).ok()?;
        Some(copy)
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let whole = self.keep_log().unwrap_or_default();
            eprintln!("---- the end of {} ----\n{}", whole.display(), self.log_tail());
        }
    }
}
