//! Writes tasks, lists of them and the events of streams, in each dialect.

use binex_proto as api;
use serde_json::{Value, json};

use super::dialect::Dialect;
use crate::gateway::wire::a2a::Part;
use crate::service::published::{Message, MessagePart, Task, TaskArtifact, TaskEvent, TaskPage, TaskStatus};

/// The ids that a task's messages and updates carry.
#[derive(Clone)]
pub(super) struct TaskIds {
    pub(super) task: String,
    pub(super) context: String,
}

impl Dialect {
    pub(super) fn task(self, task: Task) -> Value {
        let Task { id, context, status, history, artifacts } = task;
        let ids = TaskIds { task: id.to_string(), context };
        let mut fields = json!({"id": ids.task, "contextId": ids.context, "status": self.status(status, &ids)});
        if let Some(artifacts) = artifacts {
            fields["artifacts"] = artifacts.into_iter().map(|artifact| self.artifact(artifact)).collect();
        }
        if !history.is_empty() {
            fields["history"] = history.into_iter().map(|message| self.message(message, &ids)).collect();
        }
        self.marked("task", fields)
    }

    /// A task where a message could stand too: as the reply to a message, or in a stream.
    pub(super) fn tagged_task(self, task: Task) -> Value {
        self.tagged("task", self.task(task))
    }

    pub(super) fn page(self, page: TaskPage) -> Value {
        let TaskPage { tasks, next_token, page_size, total } = page;
        let tasks: Value = tasks.into_iter().map(|task| self.task(task)).collect();
        if self != Self::V1 {
            return tasks;
        }
        let mut fields =
            json!({"nextPageToken": next_token.unwrap_or_default(), "pageSize": page_size, "totalSize": total});
        fields["tasks"] = tasks;
        fields
    }

    pub(super) fn event(self, event: TaskEvent, ids: &TaskIds) -> Value {
        let mut update = json!({"taskId": ids.task, "contextId": ids.context});
        match event {
            TaskEvent::Task(task) => self.tagged_task(*task),
            TaskEvent::Artifact(artifact) => {
                update["artifact"] = self.artifact(artifact);
                update["lastChunk"] = true.into();
                self.tagged("artifactUpdate", self.marked("artifact-update", update))
            }
            TaskEvent::Status(status) => {
                if self != Self::V1 {
                    update["final"] = status.state.is_settled().into();
                }
                update["status"] = self.status(status, ids);
                self.tagged("statusUpdate", self.marked("status-update", update))
            }
        }
    }

    /// Protobuf says which of several things an object is by the field that it is in.
    fn tagged(self, field: &str, object: Value) -> Value {
        if self.is_protobuf() { Value::from_iter([(field, object)]) } else { object }
    }

    fn status(self, status: TaskStatus, ids: &TaskIds) -> Value {
        let timestamp = format!("{:.3}", api::Timestamp::from(status.since).instant());
        let mut fields = json!({"state": self.state(status.state), "timestamp": timestamp});
        if let Some(message) = status.message {
            fields["message"] = self.message(message, ids);
        }
        fields
    }

    fn message(self, message: Message, ids: &TaskIds) -> Value {
        let Message { id, role, parts, metadata, extensions, referenced_tasks } = message;
        let mut fields =
            json!({"messageId": id, "taskId": ids.task, "contextId": ids.context, "role": self.role(role)});
        fields[self.parts_field()] = parts.into_iter().map(|part| self.message_part(part)).collect();
        if !metadata.is_empty() {
            fields["metadata"] = metadata.into();
        }
        if !extensions.is_empty() {
            fields["extensions"] = extensions.into();
        }
        // The protobuf messages of 0.3 lack this field.
        if !referenced_tasks.is_empty() && self != Self::V03HttpJson {
            fields["referenceTaskIds"] = referenced_tasks.into();
        }
        self.marked("message", fields)
    }

    fn message_part(self, part: MessagePart) -> Value {
        self.write_part(match part {
            MessagePart::Text(text) => Part::Text(text),
            MessagePart::Data(data) => Part::Data(data),
        })
    }

    fn artifact(self, artifact: TaskArtifact) -> Value {
        let TaskArtifact { id, node, parts } = artifact;
        let mut fields = json!({"artifactId": id.to_string(), "name": node});
        fields["parts"] = parts.iter().map(|content| self.write_part(Part::of(content))).collect();
        fields
    }
}
