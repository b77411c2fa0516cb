//! The requests that take an expression.

use lanescope_engine::FrameRef;
use lanescope_engine::eval::{CompletionKind, Expression, Value, parse};
use serde_json::json;

use super::variables::{Item, Slot, format, spread_item};
use super::{Reply, Result, Server, console};
use crate::protocol::{
    CompletionsArguments, EvaluateArguments, EvaluateArgumentsContext, SetExpressionArguments, encode,
};

impl Server {
    pub(super) fn evaluate(&mut self, arguments: EvaluateArguments) -> Reply {
        let (text, format) = (arguments.expression.trim(), format(arguments.format));
        // A hover or a watch is evaluated unasked, so only the console may assign. Helix names no context.
        let is_console = matches!(arguments.context, None | Some(EvaluateArgumentsContext::Repl));
        if text.starts_with('/') {
            if !is_console {
                return Err("commands that start with `/` work in the debug console".into());
            }
            return Ok(json!({"result": self.run_command(text, arguments.frame_id, format)?, "variablesReference": 0}));
        }
        let (at, expression) = (self.frame(arguments.frame_id)?, parse(text)?);
        let inspector = self.session.inspect()?;
        let item = match (expression.spread(), expression.assignment()) {
            (Some((spread, inner)), _) => spread_item(inspector, at, spread, &inner, format)?,
            (_, Some((target, source))) if is_console => {
                let slot = Slot::own(at, inspector.evaluate(at, &target)?, Some(target.to_string()));
                self.assign(&slot, &source)?;
                Item::value("", slot)
            }
            _ if is_console || matches!(arguments.context, Some(EvaluateArgumentsContext::Watch)) => {
                let (value, has_called) = self.value_with_calls(at, &expression)?;
                // A watch that did so would be evaluated again for ever.
                if has_called && is_console {
                    self.invalidate(&["variables"]);
                }
                Item::value("", Slot::own(at, value, (!has_called).then(|| expression.to_string())))
            }
            _ => Item::value("", Slot::own(at, inspector.evaluate(at, &expression)?, Some(expression.to_string()))),
        };
        let variable = self.render(item, format)?;
        Ok(encode(json!({
            "result": variable.value,
            "type": variable.type_field,
            "variablesReference": variable.variables_reference,
            "memoryReference": variable.memory_reference,
        })))
    }

    /// Also says whether it made a call.
    pub(super) fn value_with_calls(&mut self, at: FrameRef, expression: &Expression) -> Result<(Value, bool)> {
        Ok(self.session.evaluate_with_calls(at, expression, &|| self.progress.must_end())?)
    }

    pub(super) fn set_expression(&mut self, arguments: SetExpressionArguments) -> Reply {
        let (at, target) = (self.frame(arguments.frame_id)?, parse(&arguments.expression)?);
        let slot = Slot::own(at, self.session.inspect()?.evaluate(at, &target)?, Some(target.to_string()));
        self.assign_and_answer(slot, &arguments.value, format(arguments.format))
    }

    pub(super) fn completions(&self, arguments: CompletionsArguments) -> Reply {
        let line = arguments.text.split('\n').nth(arguments.line.map_or(0, |line| self.own_line(line) as usize - 1));
        // The protocol counts columns in UTF-16.
        let units = arguments.column.saturating_sub(self.client.columns_start_at1.into()).max(0) as usize;
        let before = String::from_utf16_lossy(&line.unwrap_or_default().encode_utf16().take(units).collect::<Vec<_>>());
        let cursor = before.encode_utf16().count();
        let target = |label: &str, kind: &str, length: usize| json!({"label": label, "type": kind, "start": self.dap_column(cursor.saturating_sub(length) as u32 + 1), "length": length});
        let typed = before.trim_start();
        let targets: Vec<_> = if typed.starts_with('/') && !typed.contains(' ') {
            console::names()
                .filter(|name| name.starts_with(typed))
                .map(|name| target(name, "keyword", typed.len()))
                .collect()
        } else {
            let found = self.session.inspect()?.complete(self.frame(arguments.frame_id)?, &before)?;
            let kind = |kind| match kind {
                CompletionKind::Variable => "variable",
                CompletionKind::Field => "field",
                CompletionKind::Function => "function",
                CompletionKind::Builtin => "keyword",
            };
            found.iter().map(|found| target(&found.label, kind(found.kind), found.replaced_length)).collect()
        };
        Ok(json!({"targets": targets}))
    }
}
