use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// A process that prints its address first. Dropping it kills it.
pub(crate) struct Server {
    pub(crate) url: String,
    child: Child,
}

impl Server {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let mut stdout = child.stdout.take().unwrap();
        let (line, stdout) = super::within_limit(child.id(), move || {
            let mut line = String::new();
            BufReader::new(&mut stdout).read_line(&mut line).unwrap();
            (line, stdout)
        });
        // A server that prints more must not find its pipe closed.
        child.stdout = Some(stdout);
        let url =
            line.split([' ', ',', '\n']).find(|word| word.starts_with("http")).expect("the server starts").to_owned();
        Self { url, child }
    }

    /// For one that was told its port.
    pub(crate) fn at(port: u16, command: &mut Command) -> Self {
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let server = Self { url: format!("http://127.0.0.1:{port}"), child };
        super::eventually("the server listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
