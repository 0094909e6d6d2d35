//! The route table. The router and the OpenAPI document are both made from it.

use habitat_api::*;
use schemars::{JsonSchema, SchemaGenerator};

use super::exchange::{Exchange, Needs};
use super::route::{Route, converted, handled, local, relayed};
use super::vault::{self, Find, PatchSealed};
use super::{console, events, jobs, new_items, openapi, probes, reveal, tools};

const READ: &[&str] = &["GET", "HEAD"];
const WRITE: &[&str] = &["POST"];

pub fn all() -> Vec<Route> {
    vec![
        local(READ, "health/probe", Needs::Nothing, probes::health, "Tell whether the service is up"),
        local(&["GET", "POST"], "echo", Needs::Nothing, probes::echo, "Show the request as it arrived"),
        authority(),
        local(READ, "openapi.json", Needs::Token, serve_openapi, "Give this document"),
        relayed::<ListTools>(READ, "tools/list", "List the tools that the token may use"),
        handled(WRITE, "tools/call", Scope::Tools, tools::call, "Call a tool and wait for its result"),
        relayed::<CreateConversation>(WRITE, "conversations/create", "Open a conversation"),
        relayed::<CloseConversation>(WRITE, "conversations/close", "End a conversation and its processes"),
        relayed::<ListTokens>(READ, "tokens/listForSubject", "List tokens"),
        relayed::<CreateToken>(WRITE, "tokens/createForSubject", "Make a token"),
        relayed::<RevokeToken>(WRITE, "tokens/revoke", "Revoke a token"),
        relayed::<ListAudit>(READ, "audit/list", "List audit records, without their payloads"),
        relayed::<GetAudit>(READ, "audit/get/{id}", "Show an audit record with its input and output"),
        relayed::<ExportAudit>(READ, "audit/export", "List audit records with their input and output"),
        relayed::<ListRunningCalls>(READ, "audit/running", "List the calls that are running"),
        relayed::<ListCommands>(READ, "audit/commands", "Give the start of some calls' commands"),
        relayed::<CountCalls>(READ, "audit/counts", "Count calls and denials over time"),
        relayed::<VerifyAudit>(WRITE, "audit/verify", "Check the audit's chain"),
        relayed::<ListChanges>(READ, "changes/list", "List the calls that have changed a workspace"),
        relayed::<GetChanges>(READ, "changes/get", "Show what calls have changed, with diffs if asked"),
        relayed::<UndoChanges>(WRITE, "changes/undo", "Put back what calls have changed"),
        relayed::<RedoChanges>(WRITE, "changes/redo", "Take the last undo back"),
        events(),
        handled(
            WRITE,
            "jobs/submit",
            Scope::Submit,
            jobs::submit,
            "Queue a job; Idempotency-Key is honoured",
        ),
        handled(
            WRITE,
            "jobs/submitAsOwner",
            Scope::Full,
            jobs::submit_as_owner,
            "Queue a job that outlasts the token",
        ),
        relayed::<JobList>(READ, "jobs/list", "List jobs, without their input and output"),
        handled(
            READ,
            "jobs/get/{id}",
            Scope::Read,
            jobs::get,
            "Show a job with its input and a page of its output",
        ),
        handled(
            WRITE,
            "jobs/pause",
            Scope::Control,
            jobs::pause,
            "Stop a job's processes, or keep it from starting",
        ),
        handled(WRITE, "jobs/message", Scope::Control, jobs::message, "Go on with a worker's conversation"),
        handled(WRITE, "jobs/resume", Scope::Control, jobs::resume, "Let a paused job go on"),
        handled(WRITE, "jobs/cancel", Scope::Control, jobs::cancel, "End a job"),
        handled(WRITE, "jobs/retry", Scope::Control, jobs::retry, "Run a job again; its effects may repeat"),
        handled(
            WRITE,
            "jobs/reconcile",
            Scope::Control,
            jobs::reconcile,
            "Record what an interrupted job came to",
        ),
        relayed::<ListApprovals>(READ, "approvals/list", "List what waits for the owner's decision"),
        relayed::<DecideApproval>(WRITE, "approvals/decide", "Allow or deny what waits"),
        handled(WRITE, "approvals/supply", Scope::Admin, new_items::supply, "Give a requested secret"),
        handled(WRITE, "console/signIn", Needs::Nothing, console::sign_in, "Trade a code for a token"),
        relayed::<ListProcesses>(READ, "processes/list", "List the service's processes, parents first"),
        relayed::<StopCall>(WRITE, "processes/stop", "End a running call"),
        relayed::<ListProfiles>(READ, "profiles/list", "List the profiles as they resolve"),
        relayed::<GetStatus>(READ, "status/get", "Show the service's state"),
        converted(READ, "vault/list", Find::list, "List vault items, without their values"),
        converted(READ, "vault/search", Find::search, "Find vault items by their metadata"),
        handled(
            WRITE,
            "vault/get/{id}",
            Scope::Vault,
            reveal::get,
            "Give an item with its values or its envelope",
        ),
        handled(WRITE, "vault/reveal", Scope::Vault, reveal::page, "Give a page of items with their values"),
        handled(
            WRITE,
            "vault/create",
            Scope::Vault,
            vault::create_sealed,
            "Add a User item that the client has sealed",
        ),
        converted(WRITE, "vault/patch/{id}", PatchSealed::check, "Change a User item"),
        handled(WRITE, "vault/createPlain", Scope::Vault, vault::create_plain, "Add an Agent item"),
        handled(WRITE, "vault/patchPlain", Scope::Vault, vault::patch_plain, "Change an Agent item"),
        relayed::<RemoveItem>(WRITE, "vault/delete/{id}", "Remove an item with its history"),
        relayed::<ListRevisions>(READ, "vault/history/list", "List an item's revisions, newest first"),
        relayed::<RestoreRevision>(WRITE, "vault/history/restore", "Put an item back as it was"),
        relayed::<GetMaster>(WRITE, "vault/crypto/get", "Give what a client derives the master key with"),
        relayed::<InitMaster>(WRITE, "vault/crypto/init", "Set the master password's salt and verifier"),
        relayed::<ChangeMaster>(WRITE, "vault/crypto/change", "Change the master key and all under it"),
        handled(WRITE, "vault/import", Scope::Vault, new_items::import, "Add many items, all or none"),
        relayed::<LockLibrary>(WRITE, "vault/lock", "Lock the User library everywhere"),
        relayed::<OfferPage>(WRITE, "vault/openings/offer", "Offer to open User items for calls"),
        relayed::<AnswerOpenings>(WRITE, "vault/openings/answer", "Answer openings, and wait for more"),
        relayed::<ListServers>(READ, "mcpServers/list", "List the hosted MCP servers with their state"),
        relayed::<CheckServer>(WRITE, "mcpServers/check", "Start a hosted MCP server and read its tools"),
        relayed::<GetSettings>(READ, "config/get", "Give runtime settings, with secrets masked"),
        relayed::<PatchSection>(WRITE, "config/patchSection", "Change keys of a section"),
        relayed::<ReplaceSection>(WRITE, "config/replaceSection", "Replace a section"),
    ]
}

fn authority() -> Route {
    Route {
        name: "tls/ca",
        verbs: READ,
        needs: Needs::Nothing,
        summary: "Give the local authority's certificate",
        input: None,
        output: SchemaGenerator::subschema_for::<String>,
        answer: Box::new(|exchange| Box::pin(probes::authority(exchange))),
    }
}

fn events() -> Route {
    Route {
        name: "events",
        verbs: &["GET"],
        needs: Needs::Scope(Scope::Read),
        summary: "Stream events, resuming after Last-Event-ID",
        input: Some(events::Since::json_schema),
        output: SchemaGenerator::subschema_for::<Event>,
        answer: Box::new(|exchange| Box::pin(events::serve(exchange))),
    }
}

async fn serve_openapi(_: Exchange) -> Result<Json, Fault> {
    Ok(Json(openapi::document(all())))
}
