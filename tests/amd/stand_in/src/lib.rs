//! A stand-in for `librocm-dbgapi` whose card is the built-in GPU. It is written from the library's header, shares no
//! code with its client, and holds that client to the documented rules.
//!
//! `STAND_IN_FOLDER` names a folder with `settings.json`. A broken rule adds a line to `complaints` there, and each
//! hardship that the client was put through adds one to `hardships`.

mod card;
mod client;
mod exports;
mod loader;
mod queries;
mod settings;
mod storage;
mod waves;

use std::os::unix::net::UnixListener;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;

use crate::card::Card;
use crate::settings::SETTINGS;

static CARD: LazyLock<Mutex<Card>> = LazyLock::new(|| Mutex::new(Card::new()));

/// A program may use the card before any debugger attaches, so it is there from the library's loading.
#[used]
#[unsafe(link_section = ".init_array")]
static POWER_ON: extern "C" fn() = power_on;

extern "C" fn power_on() {
    LazyLock::force(&CARD);
    loader::start();
    // A connection to this is closed once the card has run waves.
    let busy = UnixListener::bind(settings::path("busy")).unwrap();
    busy.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(Duration::from_millis(2));
            let mut card = CARD.lock();
            card.make_progress();
            if !card.tables.waves.is_empty() {
                let _ = busy.accept();
            }
        }
    });
    // SAFETY: the function takes nothing, and the library is never unloaded.
    unsafe { libc::atexit(power_off) };
}

/// A real card outlives the debugger.
extern "C" fn power_off() {
    while SETTINGS.outlives_debugger && CARD.lock().runtime.is_some() {
        std::thread::sleep(Duration::from_millis(2));
    }
    let _ = std::fs::remove_dir_all(CARD.lock().builtin.library_folder());
}
