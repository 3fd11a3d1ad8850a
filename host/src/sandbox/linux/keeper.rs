//! The first process of a cell. Its stdin ends when the host lets go or dies, and its stdout is
//! the socket on which it takes requests.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::wire::{self, Reply, Request, Setup};
use crate::config::lock;

const TIME_TO_ASK: Duration = Duration::from_secs(10);
const CANNOT_START: u8 = 127;

#[derive(Default)]
struct Children {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    are_any: bool,
    /// Where each command's exit code goes.
    commands: HashMap<Pid, PipeWriter>,
}

pub fn keep() -> anyhow::Result<()> {
    let Setup { token, grants } = wire::receive(&mut io::stdin())?;
    let listener = UnixListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    // Commands must not type into the host's terminal. Under bubblewrap they have none already.
    if let Ok(terminal) = fs::File::open("/dev/tty") {
        // SAFETY: this request takes no argument.
        unsafe { libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(&terminal), libc::TIOCNOTTY) };
    }
    process::set_child_subreaper(Some(process::getpid()))?;
    grants.enforce()?;
    process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?;
    eprintln!("{}", wire::READY);

    let (children, token): (&'static Children, &'static str) =
        (Box::leak(Box::default()), token.leak());
    thread::spawn(|| children.reap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            drop(thread::Builder::new().spawn(move || serve(stream, token, children)));
        }
    });
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    children.kill_all();
    let _ = writeln!(io::stderr(), "done");
    Ok(())
}

impl Children {
    fn wait_until(&self, are_any: bool) -> MutexGuard<'_, State> {
        let waiting = self.changed.wait_while(lock(&self.state), |state| state.are_any != are_any);
        waiting.unwrap_or_else(PoisonError::into_inner)
    }

    fn reap(&self) {
        loop {
            drop(self.wait_until(true));
            // Only under the lock is one taken, so that it has been entered by then.
            let _ = process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
            let mut state = lock(&self.state);
            let last = loop {
                match process::wait(WaitOptions::NOHANG) {
                    Ok(Some((pid, status))) => {
                        let code =
                            status.exit_status().or(status.terminating_signal().map(|it| 128 + it));
                        state
                            .commands
                            .remove(&pid)
                            .map(|mut told| told.write_all(&[code.unwrap_or(1) as u8]));
                    }
                    last => break last,
                }
            };
            state.are_any = !matches!(last, Err(rustix::io::Errno::CHILD));
            self.changed.notify_all();
        }
    }

    fn start(&self, mut command: Command) -> io::Result<(Pid, PipeReader)> {
        let (mut state, (exit, told)) = (lock(&self.state), io::pipe()?);
        let pid = Pid::from_child(&command.spawn()?);
        state.commands.insert(pid, told);
        state.are_any = true;
        self.changed.notify_all();
        Ok((pid, exit))
    }

    /// Orphans become this process's children, so it comes to each in turn.
    fn kill_all(&self) {
        for _ in 0..1000 {
            let state = lock(&self.state);
            if !state.are_any {
                return;
            }
            let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
            let ids: String =
                threads.flat_map(|it| fs::read_to_string(it.path().join("children"))).collect();
            for pid in ids.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
                let _ = process::kill_process(pid, Signal::KILL);
            }
            drop(self.changed.wait_timeout(state, Duration::from_millis(2)));
        }
    }
}

fn serve(mut stream: UnixStream, token: &str, children: &Children) -> io::Result<()> {
    stream.set_read_timeout(Some(TIME_TO_ASK))?;
    let (given, request): (String, Request) = wire::receive(&mut stream)?;
    if blake3::hash(given.as_bytes()) != blake3::hash(token.as_bytes()) {
        return Ok(());
    }
    let Request::Run { arguments, folder, variables } = request else {
        if lock(&children.state).are_any {
            stream.write_all(&[1])?;
            drop(children.wait_until(false));
        }
        return Ok(());
    };
    let (program, arguments) = arguments.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let ((stdout, to_stdout), (stderr, to_stderr)) = (io::pipe()?, io::pipe()?);
    let mut command = Command::new(program);
    command.args(arguments).current_dir(&folder).env_clear().envs(variables).process_group(0);
    command.stdin(Stdio::null()).stdout(to_stdout).stderr(to_stderr);
    let (pid, exit) = match children.start(command) {
        Ok(started) => started,
        Err(error) => {
            let complaint =
                format!("cannot start {} in '{}': {error}\n", program.display(), folder.display());
            wire::send(&mut stream, &Reply::Stderr(complaint.as_bytes()))?;
            return wire::send(&mut stream, &Reply::Exit(CANNOT_START));
        }
    };
    let mut outputs = [Some(stdout), Some(stderr)];
    if relay(&mut stream, &mut outputs, exit).is_err() {
        let _ = process::kill_process_group(pid, Signal::KILL);
    }
    drop(stream);
    // A server that it left going would die of a broken pipe.
    for mut output in outputs.into_iter().flatten() {
        thread::Builder::new().spawn(move || io::copy(&mut output, &mut io::sink()))?;
    }
    Ok(())
}

/// Until the command exits. An error means that its runner is gone.
fn relay(
    stream: &mut UnixStream,
    outputs: &mut [Option<PipeReader>; 2],
    mut exit: PipeReader,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let sources = [stream.as_fd(), exit.as_fd()]
            .into_iter()
            .chain(outputs.iter().flatten().map(AsFd::as_fd));
        let mut sources: Vec<_> =
            sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        let is_ready: Vec<_> = sources.iter().map(|source| !source.revents().is_empty()).collect();
        let (has_exited, mut outputs_ready) = (is_ready[1], is_ready[2..].iter());
        if is_ready[0] {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        for (slot, is_stdout) in outputs.iter_mut().zip([true, false]) {
            let Some(output) = slot else { continue };
            // All that the command itself wrote is there by now.
            let mut waiting = rustix::io::ioctl_fionread(&*output)? as usize;
            let has_ended = outputs_ready.next() == Some(&true) && waiting == 0;
            while waiting > 0 {
                let length = output.read(&mut buffer[..waiting.min(1 << 16)])?;
                let bytes = &buffer[..length];
                wire::send(
                    stream,
                    &if is_stdout { Reply::Stdout(bytes) } else { Reply::Stderr(bytes) },
                )?;
                waiting -= length;
            }
            slot.take_if(|_| has_ended);
        }
        if has_exited {
            let mut code = [0];
            exit.read_exact(&mut code)?;
            return wire::send(stream, &Reply::Exit(code[0]));
        }
    }
}
