//! Answers the calls on one connection. Anything that is not a call ends it.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use lanescope_link::{Call, Channel, Hello, ListConstants, Notice, Reply, Request, Welcome};
use parking_lot::Mutex;

use super::client::Client;
use super::{Service, modules};
use crate::Report;

/// A process, across its calls of `exec`.
pub struct Peer {
    pub pid: u32,
    current: Mutex<Option<(u64, Arc<Client>)>>,
}

impl Peer {
    pub fn new(pid: u32) -> Self {
        Self { pid, current: Mutex::default() }
    }

    pub fn end(&self) {
        if let Some((_, client)) = self.current.lock().take() {
            client.release();
        }
    }

    fn client(&self, service: &Arc<Service>, Hello { incarnation }: Hello) -> Arc<Client> {
        let mut current = self.current.lock();
        if let Some((_, earlier)) = current.take_if(|(known, _)| *known != incarnation) {
            earlier.release();
        }
        current.get_or_insert_with(|| (incarnation, Arc::new(Client::new(service.clone(), self.pid)))).1.clone()
    }
}

pub fn serve(service: &Arc<Service>, peer: &Peer, channel: &Channel) -> io::Result<Infallible> {
    let out_of_turn = || io::Error::other("a connection starts with its only greeting");
    let (Request::Hello(hello), _) = channel.receive()? else { return Err(out_of_turn()) };
    let client = peer.client(service, hello);
    channel.send(&Reply::<Hello>::Ok(Welcome { wants_transfers: service.gpu.records_transfers() }), None)?;
    loop {
        let (request, file) = channel.receive()?;
        match request {
            Request::Hello(_) => Err(out_of_turn()),
            Request::ShareArena(call) => answer(channel, call, |call| client.share_arena(call, file)),
            Request::Allocate(call) => answer(channel, call, |call| client.allocate(call)),
            Request::Free(call) => answer(channel, call, |call| client.free(call)),
            Request::Transfer(call) => answer(channel, call, |call| client.note_transfer(call)),
            Request::Compile(call) => answer(channel, call, |call| service.compiler.compile(&call)),
            Request::ListConstants(call) => answer(channel, call, |ListConstants(spirv)| modules::constants(&spirv)),
            Request::Link(call) => answer(channel, call, |call| client.link(call)),
            Request::Load(call) => answer(channel, call, |call| client.load(call)),
            Request::LinkCodeObject(call) => answer(channel, call, |call| client.link_code_object(call)),
            Request::LoadCodeObject(call) => answer(channel, call, |call| client.load_code_object(call)),
            Request::Unload(call) => answer(channel, call, |call| client.unload(call)),
            Request::FindVariable(call) => answer(channel, call, |call| client.find_variable(call)),
            Request::Launch(call) => answer(channel, call, |call| client.launch(call)),
            Request::Notice(call) => answer(channel, call, |call| notify(service, call)),
        }?;
    }
}

fn answer<C: Call>(channel: &Channel, call: C, handle: impl FnOnce(C) -> Reply<C>) -> io::Result<()> {
    channel.send(&handle(call), None)
}

fn notify(service: &Service, notice: Notice) -> Reply<Notice> {
    let text = service.notices.lock().admit(notice);
    text.into_iter().for_each(|text| (service.report)(Report::Notice(text)));
    Ok(())
}
