//! What surrounds arguments and bodies.

use serde_json::{Map, Value, json};

/// A message's number. Each side counts its own.
pub type Seq = i64;

/// The reason that the protocol fixes for a request that was given up.
pub const CANCELLED: &str = "cancelled";

/// A message from the other side.
#[derive(Clone, Debug, PartialEq)]
pub enum Incoming {
    /// Absent arguments are an empty object.
    Request {
        seq: Seq,
        command: String,
        arguments: Value,
    },
    /// The body, or the other side's reason for refusing.
    Response {
        request_seq: Seq,
        result: Result<Value, String>,
    },
    Event {
        event: String,
        body: Value,
    },
    Malformed {
        seq: Option<Seq>,
        command: Option<String>,
        reason: String,
    },
}

impl Incoming {
    pub fn parse(bytes: &[u8]) -> Self {
        let unreadable = |reason| Self::Malformed { seq: None, command: None, reason };
        match serde_json::from_slice(bytes) {
            Ok(Value::Object(mut message)) => Self::from_object(&mut message).unwrap_or_else(|reason| {
                // A response must not be answered, whatever is wrong with it.
                let is_response = message.get("type").is_some_and(|kind| kind == "response");
                let seq = number(&message, "seq").ok().filter(|_| !is_response);
                Self::Malformed { seq, command: text(&message, "command").ok(), reason }
            }),
            Ok(_) => unreadable("it is not a JSON object".to_owned()),
            Err(error) => unreadable(format!("it is not valid JSON ({error})")),
        }
    }

    fn from_object(message: &mut Map<String, Value>) -> Result<Self, String> {
        match text(message, "type")?.as_str() {
            "request" => Ok(Self::Request {
                seq: number(message, "seq")?,
                command: text(message, "command")?,
                arguments: take_arguments(message)?,
            }),
            "response" => {
                let result = match message.get("success").and_then(Value::as_bool) {
                    Some(true) => Ok(message.remove("body").unwrap_or_default()),
                    Some(false) => Err(text(message, "message").unwrap_or_else(|_| "no reason was given".to_owned())),
                    None => return Err("`success` must be true or false".to_owned()),
                };
                Ok(Self::Response { request_seq: number(message, "request_seq")?, result })
            }
            "event" => {
                Ok(Self::Event { event: text(message, "event")?, body: message.remove("body").unwrap_or_default() })
            }
            _ => Err("`type` must be \"request\", \"response\" or \"event\"".to_owned()),
        }
    }
}

fn text(message: &Map<String, Value>, key: &str) -> Result<String, String> {
    message.get(key).and_then(Value::as_str).map(str::to_owned).ok_or_else(|| format!("`{key}` must be a string"))
}

fn number(message: &Map<String, Value>, key: &str) -> Result<Seq, String> {
    message.get(key).and_then(Value::as_i64).ok_or_else(|| format!("`{key}` must be an integer"))
}

fn take_arguments(message: &mut Map<String, Value>) -> Result<Value, String> {
    match message.remove("arguments") {
        Some(arguments @ Value::Object(_)) => Ok(arguments),
        None | Some(Value::Null) => Ok(json!({})),
        // Lua and Lisp cannot tell an empty object from an empty list.
        Some(Value::Array(items)) if items.is_empty() => Ok(json!({})),
        Some(_) => Err("`arguments` must be an object".to_owned()),
    }
}

/// A message for the other side, not yet numbered. A null body is left out.
#[derive(Debug)]
pub enum Outgoing<'a> {
    Request { command: &'a str, arguments: Value },
    Response { request_seq: Seq, command: &'a str, result: Result<Value, String> },
    Event { event: &'a str, body: Value },
}

impl Outgoing<'_> {
    pub fn numbered(self, seq: Seq) -> Value {
        let (mut message, key, payload) = match self {
            Self::Request { command, arguments } => {
                (json!({"type": "request", "command": command}), "arguments", arguments)
            }
            Self::Event { event, body } => (json!({"type": "event", "event": event}), "body", body),
            Self::Response { request_seq, command, result } => {
                let mut message = json!({
                    "type": "response", "request_seq": request_seq, "command": command, "success": result.is_ok(),
                });
                let body = result.unwrap_or_else(|reason| {
                    message["message"] = reason.into();
                    json!({})
                });
                (message, "body", body)
            }
        };
        message["seq"] = seq.into();
        if !payload.is_null() {
            message[key] = payload;
        }
        message
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(message: Value) -> Incoming {
        Incoming::parse(message.to_string().as_bytes())
    }

    #[test]
    fn every_spelling_of_no_arguments_is_an_empty_object() {
        for arguments in [json!(null), json!([]), json!({})] {
            assert_eq!(
                parse(json!({"seq": 0, "type": "request", "command": "threads", "arguments": arguments})),
                Incoming::Request { seq: 0, command: "threads".into(), arguments: json!({}) }
            );
        }
    }

    #[test]
    fn a_bad_request_keeps_what_an_answer_needs() {
        assert_eq!(
            parse(json!({"seq": 4, "type": "request", "command": "next", "arguments": 7})),
            Incoming::Malformed {
                seq: Some(4),
                command: Some("next".into()),
                reason: "`arguments` must be an object".into()
            }
        );
        assert!(matches!(parse(json!({"seq": 4, "type": "response"})), Incoming::Malformed { seq: None, .. }));
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(matches!(Incoming::parse("[".repeat(100_000).as_bytes()), Incoming::Malformed { .. }));
    }

    #[test]
    fn a_refusal_carries_its_command_and_reason() {
        let refusal = Outgoing::Response { request_seq: 3, command: "next", result: Err("no".into()) }.numbered(9);
        assert_eq!((&refusal["seq"], &refusal["command"]), (&json!(9), &json!("next")));
        assert_eq!(parse(refusal), Incoming::Response { request_seq: 3, result: Err("no".into()) });
    }
}
