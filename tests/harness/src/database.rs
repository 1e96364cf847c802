//! A database for the history: a SQLite file, or a real PostgreSQL server on loopback.

use std::{
    net::SocketAddr,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use parking_lot::Mutex;

use crate::{
    Output, Process, command, eventually, reserve_port, run, scratch_dir, scratch_file, tool,
};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Database {
    folder: PathBuf,
    /// `None` for SQLite.
    address: Option<SocketAddr>,
    server: Mutex<Option<Process>>,
}

impl Database {
    pub const PASSWORD: &str = "hunter2-for-postgres";

    pub fn sqlite() -> Self {
        Self { folder: scratch_dir("sqlite"), address: None, server: Mutex::default() }
    }

    /// With the server's default settings, but for where it listens.
    pub async fn postgres() -> Self {
        let this = Self {
            folder: scratch_dir("postgres"),
            address: Some(reserve_port()),
            server: Mutex::default(),
        };
        if nix::unistd::geteuid().is_root() {
            chown(&this.folder, Some(NOBODY), Some(NOBODY)).expect("a scratch folder");
        }
        let mut init = this.command("initdb");
        init.args(["--pgdata=data", "--username=startline", "--auth=scram-sha-256", "--no-sync"]);
        init.args(["--encoding=UTF8", "--locale=C.UTF-8", "--pwfile"])
            .arg(scratch_file("password", Self::PASSWORD));
        run(init).await.success();
        this.start().await;
        this
    }

    pub fn url(&self) -> String {
        match self.address {
            Some(address) => format!("postgres://startline:{}@{address}/postgres", Self::PASSWORD),
            None => format!("sqlite://{}", self.file().display()),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// SQLite's.
    pub fn file(&self) -> PathBuf {
        self.folder.join("history.db")
    }

    pub async fn start(&self) {
        let (address, mut server) = (self.address.expect("a server"), self.command("postgres"));
        server.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &address.port().to_string()]);
        // Its files then go with the scratch folder, however the server ends.
        server.args(["-c", "dynamic_shared_memory_type=mmap"]);
        *self.server.lock() = Some(Process::spawn("postgres", server));
        eventually("PostgreSQL to answer", async || {
            self.psql(&["--command=SELECT 1"]).await.status.success()
        })
        .await;
    }

    /// Ends the server and its sessions at once, with no checkpoint.
    pub async fn crash(&self) {
        let server = self.server.lock().take().expect("a running server");
        server.signal(nix::sys::signal::Signal::SIGQUIT);
        server.exited().await;
    }

    pub async fn psql(&self, arguments: &[&str]) -> Output {
        let mut psql = command(tool("psql"));
        psql.args(["--set=ON_ERROR_STOP=1", "--no-psqlrc"]).args(arguments).arg(self.url());
        run(psql).await
    }

    fn command(&self, program: &str) -> Command {
        let mut command = command(tool(program).canonicalize().expect("a program"));
        command.current_dir(&self.folder);
        if nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}
