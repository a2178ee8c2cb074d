//! Accounts and plans.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use glac_types::{
    Account, AccountList, CreateAccount, CreatePlan, PageQuery, Plan, PlanList, UpdateAccount,
    UpdatePlan,
};
use utoipa_axum::routes;

use super::{Named, Routes};
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{IdempotencyKey, NoQuery, OperatorAuth, Path, Query, Valid};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_account, list_accounts))
        .routes(routes!(get_account, update_account, delete_account))
        .routes(routes!(create_plan, list_plans))
        .routes(routes!(get_plan, update_plan, delete_plan))
}

/// Create an account
#[utoipa::path(post, path = "/v1/accounts", tag = "operator", params(IdempotencyKey),
    request_body = CreateAccount, responses((status = CREATED, body = Account)))]
async fn create_account(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateAccount>,
) -> Answer<(StatusCode, Json<Account>)> {
    Ok((StatusCode::CREATED, Json(control.create_account(operator, request, key).await?)))
}

/// List accounts, by name
#[utoipa::path(get, path = "/v1/accounts", tag = "operator", params(PageQuery),
    responses((status = OK, body = AccountList)))]
async fn list_accounts(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Json<AccountList> {
    Json(control.list_accounts(&operator, page))
}

/// Read an account
#[utoipa::path(get, path = "/v1/accounts/{name}", tag = "operator", params(Named),
    responses((status = OK, body = Account)))]
async fn get_account(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(Named { name }): Path<Named>,
    _: NoQuery,
) -> Answer<Json<Account>> {
    Ok(Json(control.get_account(&operator, &name)?))
}

/// Change an account
#[utoipa::path(patch, path = "/v1/accounts/{name}", tag = "operator", params(Named),
    request_body = UpdateAccount, responses((status = OK, body = Account)))]
async fn update_account(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(Named { name }): Path<Named>,
    _: NoQuery,
    Valid(update): Valid<UpdateAccount>,
) -> Answer<Json<Account>> {
    Ok(Json(control.update_account(operator, name, update).await?))
}

/// Delete an account that has no projects
#[utoipa::path(delete, path = "/v1/accounts/{name}", tag = "operator", params(Named),
    responses((status = NO_CONTENT)))]
async fn delete_account(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(Named { name }): Path<Named>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_account(operator, name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Create a plan
#[utoipa::path(post, path = "/v1/plans", tag = "operator", params(IdempotencyKey),
    request_body = CreatePlan, responses((status = CREATED, body = Plan)))]
async fn create_plan(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreatePlan>,
) -> Answer<(StatusCode, Json<Plan>)> {
    Ok((StatusCode::CREATED, Json(control.create_plan(operator, request, key).await?)))
}

/// List plans, by name
#[utoipa::path(get, path = "/v1/plans", tag = "operator", params(PageQuery),
    responses((status = OK, body = PlanList)))]
async fn list_plans(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Json<PlanList> {
    Json(control.list_plans(&operator, page))
}

/// Read a plan
#[utoipa::path(get, path = "/v1/plans/{name}", tag = "operator", params(Named),
    responses((status = OK, body = Plan)))]
async fn get_plan(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(Named { name }): Path<Named>,
    _: NoQuery,
) -> Answer<Json<Plan>> {
    Ok(Json(control.get_plan(&operator, &name)?))
}

/// Change a plan
#[utoipa::path(patch, path = "/v1/plans/{name}", tag = "operator", params(Named),
    request_body = UpdatePlan, responses((status = OK, body = Plan)))]
async fn update_plan(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(Named { name }): Path<Named>,
    _: NoQuery,
    Valid(update): Valid<UpdatePlan>,
) -> Answer<Json<Plan>> {
    Ok(Json(control.update_plan(operator, name, update).await?))
}

/// Delete a plan that no account has
#[utoipa::path(delete, path = "/v1/plans/{name}", tag = "operator", params(Named),
    responses((status = NO_CONTENT)))]
async fn delete_plan(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(Named { name }): Path<Named>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_plan(operator, name).await?;
    Ok(StatusCode::NO_CONTENT)
}
