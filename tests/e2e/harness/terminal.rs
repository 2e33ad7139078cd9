//! A command on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::eventually;

pub(crate) struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    child: Child,
}

impl Terminal {
    pub(crate) fn run(mut command: Command) -> Self {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
        let name = ptsname(&controller, Vec::new()).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let device = || rustix::fs::open(&*name, flags, rustix::fs::Mode::empty()).unwrap();
        let child = command.env("TERM", "xterm").stdin(device()).stdout(device()).stderr(device()).spawn().unwrap();
        let (keyboard, screen) = (File::from(controller), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { keyboard, screen, child }
    }

    #[track_caller]
    pub(crate) fn expect(&mut self, text: &str) -> &mut Self {
        eventually(&format!("{text:?} shows"), || String::from_utf8_lossy(&self.screen.lock().unwrap()).contains(text));
        self
    }

    pub(crate) fn enter(&mut self, line: &str) -> &mut Self {
        writeln!(self.keyboard, "{line}").unwrap();
        self
    }

    pub(crate) fn interrupt(&mut self) {
        super::signal(self.child.id(), rustix::process::Signal::INT);
        self.exit_code();
    }

    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        super::exit_status(&mut self.child).code()
    }
}
