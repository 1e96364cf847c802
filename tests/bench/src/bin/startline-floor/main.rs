//! The floor: a function and an agent that make the design's calls and do nothing else.
//! The benchmark starts them as it starts the real ones, each in a process of its own.

mod agent;
mod function;

use tokio::runtime::Builder;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    // The same threads as the real ones have.
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["function", namespace] => on(&mut Builder::new_current_thread(), function::run(namespace)),
        ["agent", namespace, starts] => on(
            Builder::new_multi_thread().worker_threads(2),
            agent::run(namespace, starts.parse().expect("a number of starts")),
        ),
        _ => panic!("usage: startline-floor function NAMESPACE | agent NAMESPACE STARTS_AT_ONCE"),
    }
}

fn on(runtime: &mut Builder, work: impl Future<Output = ()>) {
    runtime.enable_all().build().expect("a runtime").block_on(work);
}
