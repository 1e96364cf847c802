//! Where a workflow run came from. A payload cannot tell: a fork's branch or a tag can be `main` too.

use serde::de::DeserializeOwned;
use startline_model::{Origin, Reason};

use crate::{
    Client, Error,
    models::RunOrigin,
    needs_operator,
    routes::{self, Route},
};

impl Client {
    /// One call. With `asks_branch`, a push or a schedule takes up to four more, and only then can
    /// the answer be [`Origin::DefaultBranch`].
    pub async fn origin(
        &self,
        repository: &str,
        run: u64,
        asks_branch: bool,
    ) -> Result<Origin, Error> {
        let run = self.needed(&routes::run_origin(repository, run), "Actions").await?;
        let head = run.head_repository.map(|it| it.id);
        let origin = Origin::of_run(&run.event, run.repository.id, head);
        let is_trusted = asks_branch
            && origin.may_be_default_branch(&run.event)
            && self.is_on_default_branch(repository, &run).await?;
        Ok(if is_trusted { Origin::DefaultBranch } else { origin })
    }

    async fn is_on_default_branch(&self, repository: &str, run: &RunOrigin) -> Result<bool, Error> {
        let name =
            self.needed(&routes::default_branch(repository), "Metadata").await?.default_branch;
        if run.head_branch.as_ref() != Some(&name) {
            return Ok(false);
        }
        let branch = routes::git_ref(repository, "heads", &name);
        let tip = self.needed(&branch, "Contents").await?.object.sha;
        // Beside a tag of that name, a push may have been the tag's, whatever its commit.
        if run.event == "push" {
            let tag = self.get(&routes::git_ref(repository, "tags", &name)).await?;
            if tag.status != 404 {
                return Ok(false);
            }
        }
        if tip == run.head_sha {
            return Ok(true);
        }
        let compared = self.get(&routes::comparison(repository, &tip, &run.head_sha)).await?;
        // Commits without a common ancestor give a 404.
        Ok(compared.visible()?.is_some_and(|it| it.status == "behind"))
    }

    async fn needed<T: DeserializeOwned>(
        &self,
        route: &Route<T>,
        permission: &str,
    ) -> Result<T, Error> {
        let response = self.get(route).await?;
        response.visible()?.ok_or_else(|| {
            let message = format!(
                "{}; give the credential read access to the repository's {permission}",
                response.summary()
            );
            needs_operator(Reason::PermissionDenied, message)
        })
    }
}
