//! Answers for programs. An error is plain text.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use startline_report::{Jobs, Usage};

use super::{Asked, Failure, Shared, read};

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

pub async fn jobs(State(history): Shared, asked: Asked) -> Result<Json<Jobs>, Failure> {
    Ok(Json(history.jobs(&read(asked, None).1?).await?))
}

pub async fn usage(State(history): Shared, asked: Asked) -> Result<Json<Usage>, Failure> {
    let filter = read(asked, Some("30d")).1?;
    let per_job = filter.result.is_some() || filter.cause.is_some() || filter.id.is_some();
    if per_job || !filter.words.is_empty() {
        let cause = "usage can be narrowed only by team, set, repository, workflow and time";
        return Err(Failure(StatusCode::BAD_REQUEST, cause.into()));
    }
    Ok(Json(history.usage(&filter).await?))
}

pub async fn usage_csv(history: Shared, asked: Asked) -> Result<Response, Failure> {
    let Json(usage) = usage(history, asked).await?;
    let text = startline_report::csv(usage.all_lines());
    let text =
        text.map_err(|error| Failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let file = format!("attachment; filename=\"usage-by-{}.csv\"", usage.by.as_str());
    let headers =
        [(header::CONTENT_TYPE, "text/csv; charset=utf-8"), (header::CONTENT_DISPOSITION, &file)];
    Ok((headers, text).into_response())
}
