//! Headless Chromium, driven over its DevTools pipe. It can reach nothing but loopback.

use std::{io::Write, path::PathBuf, process::Stdio};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout},
};

use crate::{PATIENCE, command, eventually, scratch_dir};

const NAMES: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS: [&str; 11] = [
    "--headless",
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
];

pub struct Browser {
    _process: Child,
    commands: ChildStdin,
    replies: BufReader<ChildStdout>,
    session: Option<String>,
    serial: u64,
}

fn find() -> Option<PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    let mut files =
        NAMES.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    files.find(|file| file.is_file())
}

impl Browser {
    /// Without a browser the caller should return: that is reported as a skip, or fails under CI.
    pub async fn open(url: &str) -> Option<Self> {
        let Some(program) = find() else {
            assert!(std::env::var("CI").as_deref() != Ok("true"), "none of {NAMES:?} is on PATH");
            _ = writeln!(std::io::stderr(), "skipped: none of {NAMES:?} is on PATH");
            return None;
        };
        // It takes commands on descriptor 3, and answers on 4.
        let mut shell = command("sh");
        shell.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]);
        shell
            .arg(program)
            .args(FLAGS)
            .arg(format!("--user-data-dir={}", scratch_dir("profile").display()));
        shell.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        shell.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = tokio::process::Command::from(shell).kill_on_drop(true).spawn().unwrap();
        let (commands, replies) = (process.stdin.take()?, BufReader::new(process.stdout.take()?));

        let mut browser = Self { _process: process, commands, replies, session: None, serial: 0 };
        let tab = browser.call("Target.createTarget", json!({"url": url})).await;
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        let attached = browser.call("Target.attachToTarget", attach).await;
        browser.session = Some(attached["sessionId"].as_str().expect("a session").into());
        Some(browser)
    }

    /// Waits for a page with these words, and returns all of its text.
    pub async fn sees(&mut self, words: &str) -> String {
        eventually(&format!("a page with {words:?}"), async || {
            let text = self.evaluate("document.body.innerText").await;
            text.as_str().filter(|text| text.contains(words)).map(String::from).ok_or(text)
        })
        .await
    }

    pub async fn presses(&mut self, button: &str) {
        self.sees(button).await;
        self.evaluate("document.querySelector('button').click()").await;
    }

    /// Goes to another page, and waits until it has loaded.
    pub async fn visits(&mut self, url: &str) {
        self.evaluate("window.isLeft = true").await;
        self.call("Page.navigate", json!({"url": url})).await;
        self.holds("!window.isLeft && document.readyState == 'complete'").await;
    }

    /// Waits until the script is true.
    pub async fn holds(&mut self, script: &str) {
        eventually(script, async || self.evaluate(script).await == true).await;
    }

    /// Presses a key: `Tab`, `Enter`, or one character.
    pub async fn hits(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, key),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event).await;
        }
    }

    /// `scheme` is the system's: `light` or `dark`.
    pub async fn has_screen(&mut self, (width, height): (u32, u32), scheme: &str) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen).await;
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features})).await;
    }

    /// A PNG of the screen.
    pub async fn screenshot(&mut self) -> Vec<u8> {
        let shot = self.call("Page.captureScreenshot", json!({})).await;
        BASE64_STANDARD.decode(shot["data"].as_str().expect("a picture")).expect("base64")
    }

    pub async fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script})).await["result"]["value"].take()
    }

    /// Null if the call failed, as it may while a page is being left.
    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.serial += 1;
        let mut call = json!({"id": self.serial, "method": method, "params": params});
        if let Some(session) = &self.session {
            call["sessionId"] = json!(session);
        }
        self.commands.write_all(format!("{call}\0").as_bytes()).await.expect("the browser listens");
        loop {
            let mut message = Vec::new();
            let read = tokio::time::timeout(PATIENCE, self.replies.read_until(0, &mut message));
            read.await.expect("the browser answers").expect("a readable pipe");
            assert_eq!(message.pop(), Some(0), "the browser has ended");
            let mut message: Value = serde_json::from_slice(&message).expect("JSON");
            if message["id"] == self.serial {
                return message["result"].take();
            }
        }
    }
}
