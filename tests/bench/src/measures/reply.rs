//! How long GitHub waits for the webhook's reply. No agent runs.

use startline_harness::Cluster;

use crate::{
    Size,
    delivery::Delivery,
    report,
    site::{Door, SET, install_with_set, unlimited_github},
    stats::{Runs, in_turn},
    usage,
};

/// Ours and the two floors, all writing to one namespace.
async fn doors(cluster: &Cluster) -> [Door; 3] {
    let install = install_with_set(cluster, &unlimited_github().await).await;
    [Door::ours(&install).await, Door::direct(&install).await, Door::floor(&install).await]
}

fn compare([ours, direct, floor]: &[Runs; 3], percent: usize, most: Option<f64>) {
    let floors = [("one apply", direct), ("an HTTP hop, then one apply", floor)];
    report::compare(ours, &floors, percent, most);
}

pub async fn warm(size: Size) {
    let cluster = Cluster::private(&[]).await;
    let (doors, mut times) = (doors(&cluster).await, <[Runs; 3]>::default());
    // The first run only warms up.
    for run in 0..=5_usize {
        for turn in 0..size.of(300) {
            for who in in_turn(3, turn) {
                let took = doors[who].send(&Delivery::queued(SET)).await;
                run.checked_sub(1).inspect(|run| times[who].add(*run, [took]));
            }
        }
    }
    compare(&times, 50, Some(1.2));
    compare(&times, 99, None);
}

pub async fn burst(size: Size) {
    let cluster = Cluster::private(&[]).await;
    let (doors, mut times) = (doors(&cluster).await, <[Runs; 3]>::default());
    // The first run only opens the connections.
    for run in 0..=size.of(15) {
        for who in in_turn(3, run) {
            let took = doors[who].send_all(&Delivery::many(256, SET)).await;
            run.checked_sub(1).inspect(|run| times[who].add(*run, took));
        }
    }
    compare(&times, 50, None);
    compare(&times, 99, Some(1.3));
    let peak = usage::peak(doors[0].process().id());
    report::at_most("the function's peak memory, as a server", peak, 24.0, "MiB");
}
