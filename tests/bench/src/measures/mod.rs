//! One module for each measure. Each starts a control plane of its own, and prints its lines.

pub mod calls;
mod cold;
mod history;
pub mod limits;
mod listen;
mod long;
mod reply;
mod scale;
mod start;
mod teams;

use crate::Size;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Warm,
    Burst,
    Pod,
    Crowd,
    Limits,
    Cold,
    Calls,
    Scale,
    Teams,
    Listen,
    History,
    Long,
}

impl Measure {
    pub const ALL: [(Self, &str, &str); 12] = [
        (Self::Warm, "warm", "Warm reply to a delivery"),
        (Self::Burst, "burst", "256 deliveries from 64 connections"),
        (Self::Pod, "pod", "Delivery to pod created"),
        (Self::Crowd, "crowd", "1,000 jobs until all are registered; GitHub takes 300 ms"),
        (Self::Limits, "limits", "The same under GitHub's rate limits, on a virtual clock"),
        (Self::Cold, "cold", "Cold function on the EKS path; its memory and zip"),
        (Self::Calls, "calls", "Calls per job, and an idle installation"),
        (Self::Scale, "scale", "200 sets, 2,000 pods, 10,000 open jobs, and a tenth of that"),
        (Self::Teams, "teams", "100 namespaces with 10 sets each; one has 5,000 jobs waiting"),
        (
            Self::Listen,
            "listen",
            "With no webhook: message to pod, a burst, and 200 listening sets",
        ),
        (Self::History, "history", "5,000,000 stored jobs, on SQLite and on PostgreSQL"),
        (Self::Long, "long", "20,000 jobs in a row"),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, own, _)| *own == name).map(|(measure, ..)| *measure)
    }

    pub fn usual() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().map(|(measure, ..)| measure).filter(|it| *it != Self::Long)
    }

    pub async fn run(self, size: Size) {
        let (_, name, title) =
            Self::ALL.iter().find(|(it, ..)| *it == self).expect("all are listed");
        println!("\n{name}: {title}{}", if size == Size::Small { " (a tenth of it)" } else { "" });
        match self {
            Self::Warm => reply::warm(size).await,
            Self::Burst => reply::burst(size).await,
            Self::Pod => start::one_pod(size).await,
            Self::Crowd => start::crowd(size).await,
            Self::Limits => limits::measure(),
            Self::Cold => cold::measure(size).await,
            Self::Calls => calls::measure(size).await,
            Self::Scale => scale::measure(size).await,
            Self::Teams => teams::measure(size).await,
            Self::Listen => listen::measure(size).await,
            Self::History => history::measure(size).await,
            Self::Long => long::measure(size).await,
        }
    }
}
