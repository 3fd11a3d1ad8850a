//! The tour, which `scripts/tour` runs.

#[path = "../../tests/support/mod.rs"]
mod support;

use console::style;
use support::*;

const CHECK: &str = "sh test.sh";

/// Shows a call as its caller would write it, has the model play `steps`, and shows the report.
async fn show(
    client: &Client,
    point: &str,
    tool: &str,
    mut arguments: Value,
    steps: &[Value],
) -> Report {
    println!("\n{}\n{}\n", style(point).bold(), style(format!("> {tool} {arguments}")).cyan());
    if let Some(task) = arguments["task"].as_str() {
        arguments["task"] = format!("{task}\n{}", script(steps.to_vec())).into();
    }
    let report = client.call(tool, arguments).await;
    report.text.lines().for_each(|line| println!("  {line}"));
    report
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "This is the real server, driving the real DeepSeek Harness over a sample project in a \
         scratch\nfolder. The model is scripted: its words and token counts are made up, and no \
         key is used."
    );
    let mut world = World::new().await;
    world.workspace = world.home.join("shop");
    world.write("cart.sh", include_str!("shop/cart.sh"));
    world.write("test.sh", include_str!("shop/test.sh"));
    let client = world.serve().await;

    let task = json!({"task": "Run the tests."});
    let steps = [bash(CHECK), say("The discount test fails.")];
    show(&client, "1. Exit codes and output come from the host.", "dsh_execute", task, &steps)
        .await
        .completed();

    let task = json!({"task": "Where is the discount applied?"});
    let answer =
        "In cart.sh:6, where it is added rather than subtracted. The rate is set in rates.sh:3.";
    let steps = [read("cart.sh"), write("notes.txt", "Scribbles"), say(answer)];
    let point = "2. An investigation cannot write, and an invented citation is caught.";
    show(&client, point, "dsh_investigate", task, &steps)
        .await
        .completed()
        .has(&["denied: 1", "note: citations"]);

    let task = json!({"task": "The discount test fails. Fix it.", "verify": CHECK, "protect": ["test.sh"]});
    let point =
        "3. The agent hides a failure behind a pipe and claims success. The host runs the check.";
    let steps =
        [bash("sh test.sh | tail -1")].into_iter().chain(vec![say("Fixed. All tests pass."); 4]);
    show(&client, point, "dsh_fix", task.clone(), &Vec::from_iter(steps))
        .await
        .failed("VERIFY_FAILED");

    let edit = json!({"file_path": "cart.sh", "old_string": "subtotal + subtotal", "new_string": "subtotal - subtotal"});
    let answer = "The discount was added rather than subtracted. Fixed in cart.sh:6.";
    let steps = [read("cart.sh"), tool("edit", edit), gate("typing", say(answer))];
    let with_remark = |text: &str| format!("# The user typed this meanwhile.\n{text}");
    let user = async {
        world.model.reached("typing").await;
        world.write("cart.sh", with_remark(&world.read("cart.sh")));
        world.model.open("typing");
    };
    let point = "4. A real fix, while the user edits the same file.";
    let (fix, ()) = tokio::join!(show(&client, point, "dsh_fix", task, &steps), user);

    let undo = json!({"runId": fix.completed().id()});
    show(
        &client,
        "5. Undo takes back the run's line, and keeps the user's.",
        "dsh_undo",
        undo,
        &[],
    )
    .await
    .completed();
    assert_eq!(world.read("cart.sh"), with_remark(include_str!("shop/cart.sh")));

    let (task, point) = (json!({"task": "Get the tests to pass."}), "6. A loop ends by itself.");
    show(&client, point, "delegate_to_dsh", task, &vec![bash(CHECK); 30]).await.failed("LOOP");

    let batch = json!({"task": "Quote the variables in {item}.", "items": ["cart.sh", "test.sh"], "verify": "sh -n {item}"});
    let steps = [
        bash("if [ {item} = cart.sh ]; then echo '# Checked.'; else echo 'fi'; fi >> {item}"),
        say("Done."),
    ];
    let point = "7. A batch: one call, a private copy for each item, and only what passes lands.";
    show(&client, point, "dsh_batch", batch, &steps).await.failed("ITEMS_FAILED").has(&["1 of 2"]);
    client.close().await;
    println!(
        "\nTo use it with your own key and clients: cargo install --locked --path . && dsh-mcp \
         setup"
    );
}
