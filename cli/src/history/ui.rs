//! `startline ui`: the history's page in a browser.

use anyhow::Result;

use super::Address;
use crate::{
    Outcome, cluster,
    terminal::{self, BOLD, Format, Page, plain, span},
};

#[derive(clap::Args)]
pub struct Options {
    /// The port on this machine, or 0 for any. With the same one, links to the page keep working
    #[arg(long, default_value_t = 8417)]
    port: u16,
    /// Only print the address
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    address: Address,
}

pub async fn run(options: &Options, cluster: &cluster::Options) -> Result<Outcome> {
    let stop = startline_process::stop_signal()?;
    let history = options.address.connect(cluster, options.port).await?;
    let is_forwarded = options.address.history.is_none();
    terminal::answer(&(), Format::Text, |()| {
        let mut page = Page::default();
        let until = if is_forwarded { " until you press Ctrl-C." } else { "" };
        page.line([plain("The page is at "), span(BOLD, &history.url), plain(until)]);
        page
    })?;
    if !options.no_browser {
        // A browser in the terminal would block, and the address is printed if there is none.
        let url = history.url.clone();
        let opening = tokio::task::spawn_blocking(move || webbrowser::open(url.as_str()));
        if !is_forwarded {
            _ = opening.await;
        }
    }
    if is_forwarded {
        stop.await;
    }
    Ok(Outcome::Success)
}
