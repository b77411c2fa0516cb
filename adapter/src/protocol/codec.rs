//! Between JSON and the argument and body types.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Fields that some of the crate's types spell in snake case: its spelling, then the protocol's.
const MISSPELLED_FIELDS: [(&str, &str); 7] = [
    ("all_threads_continued", "allThreadsContinued"),
    ("condition_description", "conditionDescription"),
    ("hit_condition", "hitCondition"),
    ("log_message", "logMessage"),
    ("presentation_hint", "presentationHint"),
    ("source_reference", "sourceReference"),
    ("supports_condition", "supportsCondition"),
];

/// Reads arguments or a body. An error names the field.
pub fn decode<T: DeserializeOwned>(mut json: Value) -> Result<T, String> {
    for_each_object(&mut json, &mut |object| {
        object.retain(|_, value| !value.is_null());
        // Other types spell the same fields rightly, so both spellings are offered. A source's hint is left out:
        // the crate refuses one of its legal values, and clients only echo it.
        for (wrong, right) in MISSPELLED_FIELDS.into_iter().filter(|(_, right)| *right != "presentationHint") {
            if let Some(value) = object.get(right).filter(|value| !value.is_object() && !value.is_array()) {
                object.insert(wrong.to_owned(), value.clone());
            }
        }
    });
    serde_path_to_error::deserialize(json).map_err(|error| {
        let path = error.path().to_string();
        let path = MISSPELLED_FIELDS.iter().fold(path, |path, (wrong, right)| path.replace(wrong, right));
        match path.as_str() {
            "." => format!("bad arguments: {}", error.inner()),
            _ => format!("bad argument `{path}`: {}", error.inner()),
        }
    })
}

/// Writes a body, leaving out absent fields. It must hold no map whose keys or nulls are the user's.
pub fn encode(body: impl Serialize) -> Value {
    let mut json = serde_json::to_value(body).expect("a body has only string keys");
    for_each_object(&mut json, &mut |object| {
        // A null `dataId` is how the protocol says that a value cannot be watched.
        object.retain(|key, value| !value.is_null() || key == "dataId");
        for (wrong, right) in MISSPELLED_FIELDS {
            if let Some(value) = object.remove(wrong) {
                object.insert(right.to_owned(), value);
            }
        }
        if let Some(hint) = object.get_mut("presentationHint").filter(|hint| *hint == "deEmphasize") {
            *hint = "deemphasize".into();
        }
    });
    json
}

fn for_each_object(json: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    match json {
        Value::Object(object) => {
            visit(object);
            object.values_mut().for_each(|value| for_each_object(value, visit));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_object(item, visit)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::protocol::*;

    #[test]
    fn misspelled_fields_are_read() {
        let arguments: SetBreakpointsArguments = decode(json!({
            "source": {"sourceReference": 7, "presentationHint": "deemphasize"},
            "breakpoints": [{"line": 3, "hitCondition": "5", "logMessage": "{x}", "condition": null}],
        }))
        .unwrap();
        assert_eq!(arguments.source.source_reference, Some(7));
        let breakpoint = &arguments.breakpoints.unwrap()[0];
        assert_eq!((breakpoint.hit_condition.as_deref(), breakpoint.log_message.as_deref()), (Some("5"), Some("{x}")));

        let function: FunctionBreakpoint = decode(json!({"name": "f", "hitCondition": "2"})).unwrap();
        assert_eq!(function.hit_condition.as_deref(), Some("2"));
    }

    #[test]
    fn an_error_names_the_field_as_the_client_spelled_it() {
        let arguments = json!({"source": {}, "breakpoints": [{"line": 1}, {"line": 2, "hitCondition": 5}]});
        let error = decode::<SetBreakpointsArguments>(arguments).unwrap_err();
        assert!(error.starts_with("bad argument `breakpoints[1].hitCondition`: invalid type"), "{error}");
        assert_eq!(decode::<ScopesArguments>(json!({})).unwrap_err(), "bad arguments: missing field `frameId`");
    }

    #[test]
    fn bodies_have_the_protocols_spelling_and_no_nulls() {
        let source = Source {
            source_reference: Some(4),
            presentation_hint: Some(PresentationHint::DeEmphasize),
            ..Source::default()
        };
        assert_eq!(
            encode(OutputEventBody { output: "x".into(), source: Some(source), ..OutputEventBody::default() }),
            json!({"output": "x", "source": {"sourceReference": 4, "presentationHint": "deemphasize"}})
        );
        let continued = ContinueResponse { all_threads_continued: Some(true) };
        assert_eq!(encode(continued), json!({"allThreadsContinued": true}));
        assert_eq!(encode(StoppedEventReason::FunctionBreakpoint), "function breakpoint");
        assert_eq!(encode(DataBreakpointInfoResponse::default()), json!({"dataId": null, "description": ""}));
    }

    #[test]
    fn lines_count_from_one_unless_the_client_says_otherwise() {
        let client: InitializeArguments = decode(json!({"columnsStartAt1": false, "pathFormat": null})).unwrap();
        assert!(client.lines_start_at1 && !client.columns_start_at1);
    }
}
