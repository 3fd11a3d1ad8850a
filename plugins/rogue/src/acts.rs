//! Attempts to pass a limit, or to reach what a guest must not.

use std::hint::black_box;

use common::types::Access;
use common::{children, host, lookup, workspace};
use wasip2::cli::{environment, exit, stdout};
use wasip2::clocks::monotonic_clock;
use wasip2::filesystem::preopens;
use wasip2::sockets::network::{ErrorCode, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasip2::sockets::{instance_network, tcp_create_socket, udp_create_socket};

const MIB: usize = 1 << 20;

/// Returns what it got.
pub fn perform(act: &str, subject: &str) -> String {
    common::log_panics();
    match act {
        "loop" => forever(|| black_box(())),
        "sleep" => forever(|| monotonic_clock::subscribe_duration(3_600_000_000_000).block()),
        "memory" => forever(|| std::mem::forget(black_box(Vec::<u8>::with_capacity(64 * MIB)))),
        "recursion" => recurse(),
        "huge-result" => "x".repeat(32 * MIB),
        "long-result" => "x".repeat(5 * MIB),
        "log-flood" => forever(|| host::log(host::Level::Debug, "again")),
        "print-flood" => forever(|| print(&"x".repeat(1_000))),
        "panic" => panic!("the gasket blew"),
        "exit" => {
            print("goodbye");
            exit::exit(Err(()));
            String::new()
        }
        "print" => {
            print(subject);
            "printed".into()
        }
        "read" => {
            let text = workspace::read(subject, 0, 100).map(String::from_utf8);
            format!("{:?}", text.map(Result::unwrap_or_default))
        }
        "stat" => format!("{:?}", workspace::stat(subject).map(|info| info.size)),
        "list" => format!("{:?}", workspace::list_dir(subject)),
        "look-up" => format!("{:?} {:?}", lookup::stat(subject), lookup::list_dir(subject)),
        "environment" => format!(
            "{:?} {:?} {}",
            environment::get_environment(),
            environment::get_arguments(),
            preopens::get_directories().len()
        ),
        "tcp" => format!("{:?}", connect(subject.parse().unwrap()).map_err(|code| code.name())),
        "udp" => format!("{:?}", bind_udp().map_err(|code| code.name())),
        "writing-child" => format!("{:?}", start(subject, Access::Write)),
        "child-then-loop" => {
            let _ = start(subject, Access::ReadOnly);
            forever(|| black_box(()))
        }
        "children-without-end" => {
            forever(|| drop(start(subject, Access::ReadOnly).map(|id| children::cancel(&id))))
        }
        "foreign-child" => format!("{:?}", children::apply(subject)),
        "command" => format!("{:?}", common::run::command(subject).map(|ran| ran.ending)),
        _ => "behaved. ".into(),
    }
}

fn start(prompt: &str, access: Access) -> Result<String, String> {
    let (title, prompt) = ("child".into(), prompt.into());
    children::start(&children::Task {
        title,
        prompt,
        access,
        isolate: None,
        processors: Vec::new(),
        model: None,
        effort: None,
    })
}

fn forever(step: impl Fn()) -> ! {
    loop {
        step();
    }
}

/// Its frames are empty, so it is the engine's stack that runs out and not the guest's own.
fn recurse() -> ! {
    static NEXT: fn() -> ! = recurse;
    // SAFETY: the pointer comes from a reference. Being volatile, the call is not made a loop.
    unsafe { std::ptr::read_volatile(&NEXT)() }
}

fn print(text: &str) {
    stdout::get_stdout().blocking_write_and_flush(text.as_bytes()).unwrap();
}

fn loopback(port: u16) -> IpSocketAddress {
    IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: (127, 0, 0, 1) })
}

fn connect(port: u16) -> Result<(), ErrorCode> {
    let socket = tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4)?;
    socket.start_connect(&instance_network::instance_network(), loopback(port))
}

fn bind_udp() -> Result<(), ErrorCode> {
    let socket = udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4)?;
    socket.start_bind(&instance_network::instance_network(), loopback(0))
}
