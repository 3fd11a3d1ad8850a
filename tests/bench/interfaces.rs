//! One world with a warm server on stdio and one on HTTP, and the command line.

use crate::support::*;
use crate::timing::Times;

#[derive(Clone, Copy)]
pub enum Interface<'a> {
    Mcp(&'a Client),
    Cli(&'a World),
}

impl Interface<'_> {
    /// Waits for the run's end, however long that takes, unless it is detached.
    pub async fn call(self, tool: &str, mut arguments: Value) -> Report {
        let world = match self {
            Self::Mcp(client) => return client.call_patiently(tool, arguments).await,
            Self::Cli(world) => world,
        };
        let task = arguments.as_object_mut().unwrap().remove("task");
        let named = arguments.as_object().unwrap().iter().map(|(name, value)| match value {
            Value::String(text) => format!("--arg={name}={text}"),
            _ => format!("--arg={name}={value}"),
        });
        let mut command = world.command(&["run", "--tool", tool]);
        let mut child = command.args(named).args(task.as_ref().map(|_| "-")).spawn().unwrap();
        let task = task.as_ref().and_then(Value::as_str).unwrap_or_default();
        tokio::io::AsyncWriteExt::write_all(child.stdin.as_mut().unwrap(), task.as_bytes())
            .await
            .unwrap();
        Output::from(child.wait_with_output().await.unwrap()).report()
    }
}

pub struct Interfaces {
    pub world: World,
    pub clients: [Client; 2],
    _http: HttpServer,
}

impl Interfaces {
    pub async fn start(mut world: World) -> Self {
        world.set("DSH_MCP_HTTP_TOKEN", TOKEN).model.keep_no_requests();
        world.commit_all().await;
        world.cli(&["plugin", "list"]).await.ok(&[]);
        let http = world.serve_http().await;
        let stateless = Options { stateless: true, ..Options::default() };
        let clients = [world.serve().await, http.connect(stateless).await];
        for client in clients.iter().cycle().take(40) {
            client.play("dsh_fix", [say("Warm.")]).await.completed();
        }
        Self { world, clients, _http: http }
    }

    /// `work` adds to the times what is to count.
    pub async fn row(
        &self,
        measure: &str,
        repeats: usize,
        mut work: impl AsyncFnMut(Interface, &mut Times),
    ) {
        print!("| {measure} |");
        for interface in
            self.clients.iter().map(Interface::Mcp).chain([Interface::Cli(&self.world)])
        {
            let mut times = Times::default();
            for _ in 0..repeats {
                work(interface, &mut times).await;
            }
            print!(" {times} |");
            std::io::Write::flush(&mut std::io::stdout()).unwrap();
        }
        println!();
    }
}
