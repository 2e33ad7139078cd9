//! Checks an operation's parameters, all of them before anything is done, and turns them into the service's terms.

use serde_json::Value;

use super::dialect::Dialect;
use super::error::{A2aError, Kind};
use super::fields::Fields;
use crate::gateway::wire::a2a::with_whole_numbers;
use crate::model::Timestamp;
use crate::service::published::{Artifacts, CallerMessage, Detail, Message, ReplyWhen, Role, TaskQuery, TaskState};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: u32 = 100;
/// What the configuration for push notifications is called in 1.0, and in the two dialects of 0.3.
const PUSH_FIELDS: [&str; 3] = ["taskPushNotificationConfig", "pushNotificationConfig", "pushNotification"];
/// A2A's states after `TASK_STATE_`, in the order of their numbers from 1. A workflow's task is never in some of them.
const STATES: [(&str, Option<TaskState>); 8] = [
    ("SUBMITTED", None),
    ("WORKING", Some(TaskState::Working)),
    ("COMPLETED", Some(TaskState::Completed)),
    ("FAILED", Some(TaskState::Failed)),
    ("CANCELED", Some(TaskState::Cancelled)),
    ("INPUT_REQUIRED", Some(TaskState::InputRequired)),
    ("REJECTED", Some(TaskState::Rejected)),
    ("AUTH_REQUIRED", None),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Send,
    SendStreaming,
    Get,
    List,
    Cancel,
    Subscribe,
    /// Any of the four on a task's push notifications.
    ConfigurePush,
    GetExtendedCard,
}

#[derive(Debug)]
pub(super) enum Request {
    Send { sent: CallerMessage, reply_when: ReplyWhen, detail: Detail },
    SendStreaming { sent: CallerMessage, detail: Detail },
    Get { task: String, detail: Detail },
    List(TaskQuery),
    Cancel { task: String },
    Subscribe { task: String },
}

impl Request {
    /// This takes time in proportion to a message's size.
    pub(super) fn read(operation: Operation, dialect: Dialect, params: &Value) -> Result<Self, A2aError> {
        let params = Fields::of_params(params)?;
        params.object("metadata")?;
        params.text("tenant")?;
        match operation {
            Operation::Send => {
                let (reply_when, detail) = read_configuration(&params, dialect)?;
                Ok(Self::Send { sent: read_message(&params, dialect)?, reply_when, detail })
            }
            Operation::SendStreaming => {
                let (_, detail) = read_configuration(&params, dialect)?;
                Ok(Self::SendStreaming { sent: read_message(&params, dialect)?, detail })
            }
            Operation::Get => {
                let detail = Detail::with_artifacts(history_length(&params)?);
                Ok(Self::Get { task: params.required_name("id")?, detail })
            }
            Operation::List if dialect == Dialect::V1 => Ok(Self::List(read_query(&params)?)),
            Operation::List => Ok(Self::List(query_for_all_tasks())),
            Operation::Cancel => Ok(Self::Cancel { task: params.required_name("id")? }),
            Operation::Subscribe => Ok(Self::Subscribe { task: params.required_name("id")? }),
            Operation::ConfigurePush => Err(no_push_notifications()),
            Operation::GetExtendedCard => {
                let kind = if dialect == Dialect::V1 { Kind::UnsupportedOperation } else { Kind::NoExtendedCard };
                Err(A2aError::new(kind, "this agent has no card but its public one"))
            }
        }
    }
}

fn no_push_notifications() -> A2aError {
    A2aError::new(Kind::PushNotSupported, "this agent sends no push notifications: subscribe to the task, or poll it")
}

fn history_length(fields: &Fields) -> Result<Option<usize>, A2aError> {
    fields.count("historyLength", 0..=i32::MAX.unsigned_abs())
}

fn read_configuration(params: &Fields, dialect: Dialect) -> Result<(ReplyWhen, Detail), A2aError> {
    let Some(configuration) = params.object("configuration")? else {
        return Ok((ReplyWhen::Settled, Detail::with_artifacts(None)));
    };
    configuration.texts("acceptedOutputModes")?;
    for name in PUSH_FIELDS {
        if configuration.object(name)?.is_some_and(|push| !push.map.is_empty()) {
            return Err(no_push_notifications());
        }
    }
    let returns_at_once = configuration.flag("returnImmediately")?.unwrap_or(false);
    // Protobuf's JSON leaves out a flag that is false.
    let blocks = configuration.flag("blocking")?.unwrap_or(dialect != Dialect::V03HttpJson);
    let reply_when = if blocks && !returns_at_once { ReplyWhen::Settled } else { ReplyWhen::Accepted };
    Ok((reply_when, Detail::with_artifacts(history_length(&configuration)?)))
}

fn read_message(params: &Fields, dialect: Dialect) -> Result<CallerMessage, A2aError> {
    let fields = params.required_object("message")?;
    let id = fields.required_name("messageId")?;
    require_role(&fields, dialect)?;
    if dialect == Dialect::V03JsonRpc && fields.text("kind")?.is_some_and(|kind| kind != "message") {
        return Err(fields.invalid("kind", "must be `message`"));
    }
    let mut parts = Vec::new();
    for part in fields.objects(dialect.parts_field())? {
        parts.push(dialect.read_part(&part)?);
    }
    if parts.is_empty() {
        return Err(fields.invalid(dialect.parts_field(), "must have at least one part"));
    }
    let mut metadata = fields.object("metadata")?.map(|metadata| metadata.map.clone()).unwrap_or_default();
    if let Some(inputs) = metadata.get_mut("inputs") {
        *inputs = with_whole_numbers(inputs.take());
    }
    let extensions = fields.texts("extensions")?;
    let referenced_tasks = fields.texts("referenceTaskIds")?;
    Ok(CallerMessage {
        message: Message { id, role: Role::Caller, parts, metadata, extensions, referenced_tasks },
        identity: identity_of(&fields),
        task: fields.name("taskId")?,
        context: fields.name("contextId")?,
    })
}

/// Protobuf writes the keys of an object in any order, so the same message may come in two spellings.
fn identity_of(message: &Fields) -> String {
    let mut whole = Value::Object(message.map.clone());
    whole.sort_all_objects();
    whole.to_string()
}

/// Either role will do, since an agent that calls another may well call itself one.
fn require_role(message: &Fields, dialect: Dialect) -> Result<(), A2aError> {
    let role = message.get("role").unwrap_or(&Value::Null);
    let is_named = [Role::Caller, Role::Agent].into_iter().any(|known| *role == dialect.role(known));
    let is_numbered = dialect.is_protobuf() && matches!(role.as_u64(), Some(1 | 2));
    if is_named || is_numbered {
        return Ok(());
    }
    Err(message.invalid("role", &format!("must be `{}`", dialect.role(Role::Caller))))
}

fn read_query(params: &Fields) -> Result<TaskQuery, A2aError> {
    let has_artifacts = params.flag("includeArtifacts")?.unwrap_or(false);
    let artifacts = if has_artifacts { Artifacts::Included } else { Artifacts::Omitted };
    Ok(TaskQuery {
        context: params.name("contextId")?,
        states: read_states(params)?,
        changed_since: params.read(
            "statusTimestampAfter",
            "a time such as 2027-01-31T10:00:00Z",
            first_time_shown_from,
        )?,
        page_size: params.count("pageSize", 1..=MAX_PAGE_SIZE)?.unwrap_or(DEFAULT_PAGE_SIZE),
        page_token: params.name("pageToken")?,
        detail: Detail { history_length: history_length(params)?, artifacts },
    })
}

/// In 0.3, a list has no parameters and no pages.
fn query_for_all_tasks() -> TaskQuery {
    let detail = Detail::with_artifacts(None);
    TaskQuery { context: None, states: None, changed_since: None, page_size: usize::MAX, page_token: None, detail }
}

fn read_states(params: &Fields) -> Result<Option<Vec<TaskState>>, A2aError> {
    let Some(written) = params.get("status") else { return Ok(None) };
    let name = written.as_str().map_or_else(|| written.to_string(), String::from);
    if matches!(name.as_str(), "" | "0" | "TASK_STATE_UNSPECIFIED") {
        return Ok(None);
    }
    for (number, (suffix, state)) in (1..).zip(STATES) {
        if name.strip_prefix("TASK_STATE_") == Some(suffix) || name.parse() == Ok(number) {
            return Ok(Some(Vec::from_iter(state)));
        }
    }
    Err(params.invalid("status", "must be a state such as TASK_STATE_WORKING"))
}

/// The earliest time that is shown as the written one or later. Times are shown cut to the millisecond.
fn first_time_shown_from(written: &Value) -> Option<Timestamp> {
    let time: jiff::Timestamp = written.as_str()?.parse().ok()?;
    let milliseconds = (time.as_nanosecond() + 999_999).div_euclid(1_000_000);
    Some(Timestamp(i64::try_from(milliseconds * 1000).ok()?))
}
