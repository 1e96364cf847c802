//! Carrying events to hooks, or failing to, and the log of each attempt.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;
use tokio::sync::Semaphore;

use crate::{
    Event, Format, Github, Hook, Scope,
    hooks::Owner,
    world::{Shared, World},
};

/// Odd and above 2^53, so that an id which went through a float is wrong.
const FIRST_ID: u64 = 3_804_004_623_172_239_367;
const PATIENCE: Duration = Duration::from_secs(10);
const CONNECTIONS: usize = 64;

/// What becomes of an event. See [`Github::on_event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Send,
    /// Never sent, and not in the delivery log.
    Lose,
    /// Not sent, and logged as answered with this status.
    Fail(u16),
    /// Not sent, and logged as timed out.
    TimeOut,
    Delay(Duration),
    /// Sent this many times at once.
    Repeat(usize),
    /// Kept for [`Github::take_held`] or [`Github::release_held`].
    Hold,
}

/// An entry of the delivery log.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: u64,
    pub event: Event,
    pub at: Timestamp,
    pub redelivery: bool,
    /// 0 if there was no reply.
    pub status: u16,
    pub reply: String,
    pub took: Duration,
}

impl Delivery {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

pub(crate) struct Parcel {
    event: Event,
    redelivery: bool,
    delay: Duration,
}

pub(crate) struct Courier {
    client: reqwest::Client,
    connections: Semaphore,
}

impl Courier {
    pub fn new() -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
        let client = client.pool_max_idle_per_host(0).build().expect("build an HTTP client");
        Self { client, connections: Semaphore::new(CONNECTIONS) }
    }

    fn request(
        &self,
        hook: &Hook,
        event: &Event,
        ghes_version: Option<&str>,
    ) -> reqwest::RequestBuilder {
        let (content_type, body) = match hook.format {
            Format::Json => ("application/json", event.body.to_string()),
            Format::Form => (
                "application/x-www-form-urlencoded",
                form_urlencoded::Serializer::new(String::new())
                    .append_pair("payload", &event.body)
                    .finish(),
            ),
        };
        let target = match hook.owner {
            Owner::App(_) => "integration",
            Owner::Account(Scope::Repo(_)) => "repository",
            Owner::Account(Scope::Org(_)) => "organization",
            Owner::Account(Scope::Enterprise(_)) => "business",
        };
        let mut request = (self.client.post(&hook.url))
            .header("content-type", content_type)
            .header("user-agent", "GitHub-Hookshot/0a1b2c3")
            .header("x-github-event", event.name)
            .header("x-github-delivery", &event.guid)
            .header("x-github-hook-id", event.hook)
            .header("x-github-hook-installation-target-type", target)
            .header("x-github-hook-installation-target-id", 1);
        if !hook.secret.is_empty() {
            request = request.header("x-hub-signature-256", sign(&hook.secret, body.as_bytes()));
        }
        if let Some(version) = ghes_version {
            request = request.header("x-github-enterprise-version", version);
        }
        request.body(body)
    }
}

/// The value of `X-Hub-Signature-256`.
pub fn sign(secret: &str, body: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
    format!("sha256={}", hex::encode(mac.chain_update(body).finalize().into_bytes()))
}

impl World {
    pub fn post(&mut self, event: Event) {
        self.hooks.events.push(event.clone());
        self.route(event, false);
    }

    pub fn route(&mut self, event: Event, redelivery: bool) {
        let parcel = |delay| Parcel { event: event.clone(), redelivery, delay };
        match self.hooks.policy.as_mut().map_or(Fate::Send, |policy| policy(&event)) {
            Fate::Send => self.hooks.outbox.push(parcel(Duration::ZERO)),
            Fate::Delay(delay) => self.hooks.outbox.push(parcel(delay)),
            Fate::Repeat(times) => {
                self.hooks.outbox.extend((0..times).map(|_| parcel(Duration::ZERO)))
            }
            Fate::Fail(status) => {
                _ = self.log(parcel(Duration::ZERO), (status, String::new()), Duration::ZERO)
            }
            Fate::TimeOut => {
                _ = self.log(parcel(Duration::ZERO), (0, "timed out".into()), PATIENCE)
            }
            Fate::Hold => self.hooks.held.push(event),
            Fate::Lose => {}
        }
    }

    pub fn take_outgoing(&mut self) -> Vec<Parcel> {
        self.hooks.under_way += self.hooks.outbox.len();
        mem::take(&mut self.hooks.outbox)
    }

    fn log(&mut self, parcel: Parcel, (status, reply): (u16, String), took: Duration) -> Delivery {
        let id = FIRST_ID + 2 * self.hooks.log.len() as u64;
        let Parcel { event, redelivery, .. } = parcel;
        let delivery = Delivery { id, event, at: self.now(), redelivery, status, reply, took };
        self.hooks.log.push(delivery.clone());
        delivery
    }
}

impl Shared {
    pub async fn carry(self: Arc<Self>, parcel: Parcel) {
        tokio::time::sleep(parcel.delay).await;
        self.deliver(parcel).await;
        self.update(|world| world.hooks.under_way -= 1);
    }

    async fn deliver(self: &Arc<Self>, parcel: Parcel) -> Delivery {
        let _connection = self.courier.connections.acquire().await;
        let (hook, version) = self.read(|world| {
            (world.hooks.all[&parcel.event.hook].clone(), world.options.ghes_version.clone())
        });
        let request = self.courier.request(&hook, &parcel.event, version.as_deref());
        let began = Instant::now();
        let outcome = match request.send().await {
            Ok(reply) => (reply.status().as_u16(), reply.text().await.unwrap_or_default()),
            Err(error) if error.is_timeout() => (0, "timed out".into()),
            Err(_) => (0, "failed to connect to host".into()),
        };
        self.update(|world| world.log(parcel, outcome, began.elapsed()))
    }
}

impl Github {
    /// Decides the fate of every later event and redelivery, in place of any earlier policy.
    /// It runs under the double's lock, so it must not use the double.
    pub fn on_event(&self, policy: impl FnMut(&Event) -> Fate + Send + 'static) {
        self.shared.update(|world| world.hooks.policy = Some(Box::new(policy)));
    }

    /// Gives every later event the same fate.
    pub fn set_fate(&self, fate: Fate) {
        self.on_event(move |_| fate);
    }

    /// The held events, oldest first, for the test to [`Github::send`] in any order.
    pub fn take_held(&self) -> Vec<Event> {
        self.shared.update(|world| mem::take(&mut world.hooks.held))
    }

    /// Sends all held events at once.
    pub fn release_held(&self) {
        self.shared.update(|world| {
            let parcels = world.hooks.held.drain(..).map(|event| Parcel {
                event,
                redelivery: false,
                delay: Duration::ZERO,
            });
            world.hooks.outbox.extend(parcels);
        });
    }

    /// Sends an event now, whatever the policy, and waits for the reply.
    pub async fn send(&self, event: &Event) -> Delivery {
        self.shared
            .deliver(Parcel { event: event.clone(), redelivery: false, delay: Duration::ZERO })
            .await
    }

    /// Waits until no delivery is under way.
    pub async fn delivered(&self) {
        self.until(|github| github.shared.read(|world| world.hooks.under_way == 0)).await;
    }

    /// The delivery log of all hooks, oldest first.
    pub fn deliveries(&self) -> Vec<Delivery> {
        self.shared.read(|world| world.hooks.log.clone())
    }
}
