//! Trying a set's credentials and template before any job needs them.

use futures::future::{join, join_all};
use startline_cluster::{invalid, pod::WayOut};
use startline_github::Network;
use startline_model::{SetKey, Setback};
use startline_planner::Checked;

use super::{Access, Account, pods};
use crate::{
    connection::{Connection, Opener, naming},
    context::Context,
    observe::Recipe,
};

/// Without a recipe the set is gone or invalid, and its credentials only serve to clean up.
pub async fn check(
    context: &Context,
    key: &SetKey,
    connection: &str,
    recipe: Option<&Recipe>,
) -> (Checked, Access) {
    let template = async { pods::dry_run(context, key, &recipe?.blueprint).await.err() };
    let (template, opened) = join(template, open(context, connection, recipe)).await;
    let (access, mut setbacks) =
        opened.unwrap_or_else(|setback| (Access::default(), vec![setback]));
    for setback in &setbacks {
        tracing::warn!(%key, error = %setback, "a credential does not work");
    }
    // What an operator can fix is the most useful thing to say.
    setbacks.sort_by_key(|setback| !matches!(setback, Setback::NeedsOperator(_)));
    let first = setbacks.into_iter().next();
    let (setback, warning) = if access.accounts.is_empty() { (first, None) } else { (None, first) };
    let checked = Checked {
        credentials: access.accounts.iter().map(|account| account.budget.clone()).collect(),
        warning,
        setback: template.map(Setback::from).or(setback),
    };
    (checked, access)
}

/// The accounts that work, and what is wrong with the others.
async fn open(
    context: &Context,
    connection: &str,
    recipe: Option<&Recipe>,
) -> Result<(Access, Vec<Setback>), Setback> {
    let connection: Connection = serde_json::from_str(connection)
        .map_err(|_| invalid("githubConfigSecret", "the set's claim does not record it"))?;
    let opener =
        Opener { kube: &context.kube, namespace: context.namespace(), github: &context.github };
    let network = opener.network(&connection).await?;
    let try_one = async |secret: &String| {
        let client = opener.client(&connection, secret, &network).await?;
        let group = match recipe {
            Some(recipe) => client.runner_group(&recipe.runner_group).await.map(Some),
            None => Ok(None),
        };
        let account = Account { budget: client.budget_id(), secret: secret.clone(), client };
        Ok((account, group.map_err(|setback| naming(secret, setback))?))
    };

    let (mut access, mut setbacks) = (Access::default(), Vec::new());
    let attempts: Vec<_> = connection.secrets.iter().map(try_one).collect();
    for result in join_all(attempts).await {
        match result {
            Ok((account, group)) => {
                access.accounts.push(account);
                access.runner_group = group;
            }
            Err(setback) => setbacks.push(setback),
        }
    }
    let Network { ca_pem, http_proxy, https_proxy, .. } = network;
    access.way_out = WayOut { ca_pem, http_proxy, https_proxy };
    Ok((access, setbacks))
}
