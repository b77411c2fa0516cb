//! The commands that move the program in ways that DAP has no request for.

use lanescope_engine::eval::parse;
use serde_json::json;

use super::{Call, Result, Server};

pub fn origin(server: &mut Server, call: &Call) -> Result<String> {
    let (at, expression) =
        (call.frame(server)?, parse(Some(call.rest).filter(|rest| !rest.is_empty()).ok_or_else(|| call.usage())?)?);
    let value = server.session.inspect()?.evaluate(at, &expression)?;
    let (text, goes_there) = server.session.origin(at.focus, &value, &expression.to_string())?;
    if goes_there {
        server.announce_resume(at.focus.thread, true);
    }
    Ok(text)
}

pub fn force_return(server: &mut Server, call: &Call) -> Result<String> {
    let (at, value) = (call.frame(server)?, Some(call.rest).filter(|rest| !rest.is_empty()).map(parse).transpose()?);
    if at.depth > 0 {
        return Err("only the innermost function can be left; select its frame".into());
    }
    let function = server.session.inspect()?.frame(at)?.function;
    server.session.force_return(at.focus.thread, value.as_ref())?;
    server.announce_resume(at.focus.thread, true);
    Ok(format!("Left {function}."))
}

pub fn resume(server: &mut Server, _: &Call) -> Result<String> {
    let thread = server.session.focused_thread()?;
    server.session.resume(None)?;
    server.handles.clear();
    server.roster.listed.clear();
    server.defer("continued", json!({"threadId": server.roster.id(thread), "allThreadsContinued": true}));
    Ok("Every thread is running.".to_owned())
}
