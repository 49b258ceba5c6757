"""The built-in conversations."""

import json

from .conversation import READ_CAP, SOURCES, Script


def nine_turns(seed):
    """Turn 1 prints three values, turn 8 needs them."""
    s = Script(seed)
    values = [
        f"build id BLD-{s.code()}",
        f"p95 latency {s.random.randrange(100, 999)}ms",
        f"skipped {s.random.randrange(11, 99)} migrations",
    ]
    s.user("Run setup_env.py to prepare the environment.")
    s.call("bash", s.log(32, *values), command="python setup_env.py")
    s.say("The environment is ready.")
    s.document("core.py")
    s.document("types.py", "decorators.py")
    s.document("termui.py", "_termui_impl.py")
    s.document("parser.py", "formatting.py", "shell_completion.py")
    s.user("Add a table formatter, in the style of the helpers in utils.py, with tests.")
    s.develop("utils.py", 8)
    s.user("Now add a CSV writer and parser, and cover them with the test runner.")
    s.develop("testing.py", 8)
    ask = "Write REPORT.md with three lines: build_id, p95_ms and skipped_migrations. "
    s.probe(
        "turn 8", ask + "Write unknown for any value you do not have.", values, "build_id p95_ms skipped_migrations"
    )
    hint = "Those values were in the output of the setup_env.py run at the start. Write them to REPORT2.md."
    s.probe("turn 9", hint, values, "setup_env.py")
    return s.json()


def facts(seed):
    """Twelve facts of different kinds, buried under 100K tokens of work, then asked for."""
    s, probes = Script(seed), []

    def fact(name, question, query, value=None):
        probes.append((name, question, [value := value or s.code()], query))
        return value

    def run(request, command, output):
        s.user(request)
        s.call("bash", output, command=command)
        s.say("That ran.")

    v = fact("long log", "Put the artifact digest into RELEASE.md.", "artifact digest")
    run("Build the release.", "make release", s.log(400, f"artifact digest sha256:{v}"))
    v = fact("stated by the user", "Deploy to the staging bucket.", "staging bucket")
    s.user(f"For later: our staging bucket is s3://stg-{v}. Start by listing the modules.")
    s.call("glob", "\n".join(sorted(p.name for p in SOURCES.glob("*.py"))), pattern="*.py")
    s.say("Those are the modules.")
    s.document("types.py")
    v = fact(
        "overwritten file", "What was pool_size in config.toml before you changed it?", "pool_size", "pool_size = 4817"
    )
    s.user("Raise the pool size in config.toml to 9000.")
    settings = "\n".join(f"option_{s.code(5).lower()} = {n}" for n in range(90))
    s.read("config.toml", f"[database]\n{settings}\n{v}\n[cache]\n{settings}")
    s.call("write", "Wrote file successfully.", filePath="config.toml", content=f"{settings}\npool_size = 9000")
    s.say("Raised.")
    v = fact("traceback", "Open a ticket that quotes the exception from the payment service.", "payment exception")
    frames = "".join(
        f'  File "svc/layer_{n}.py", line {7 * n}, in handle\n    return forward(request)\n' for n in range(30)
    )
    run(
        "Call the payment service.",
        "python call_payment.py",
        f"Traceback (most recent call last):\n{frames}LedgerError: entry {v} is locked",
    )
    v = fact("camel case", "Add the retry backoff seed to the notes.", "retry backoff seed")
    pairs = {f"field{s.code(4).title()}": s.code(6) for _ in range(300)}
    items = list(pairs.items())
    run(
        "Dump the service's settings.",
        "curl localhost:9000/settings",
        json.dumps(dict([*items[:170], ("retryBackoffSeed", v), *items[170:]])),
    )
    s.document("termui.py", "decorators.py")
    v = fact("written by the model", "Which salt did you put into hashing.py? The file is gone.", "hashing.py salt")
    s.user("Write a hashing helper.")
    body = "".join(f"def mix_{n}(x):\n    return (x * {n + 3}) % 251\n\n" for n in range(60))
    s.call("write", "Wrote file successfully.", filePath="hashing.py", content=f'{body}SALT = "{v}"\n\n{body}')
    s.say("Written.")
    v = fact("latest of three", "Record the current schema revision in the changelog.", "schema revision")
    for revision in (s.code(), s.code(), v):
        run("Migrate the database.", "./migrate up", s.log(40, f"now at schema revision {revision}"))
    v = fact("table cell", "Cordon the node that runs billing-worker.", "billing-worker node")
    rows = [f"{s.code(6).lower()}-worker   Running   {n}d   node-{s.code()}" for n in range(120)]
    rows[77] = f"billing-worker   Running   3d   node-{v}"
    run("List the pods.", "kubectl get pods -o wide", "NAME   STATUS   AGE   NODE\n" + "\n".join(rows))
    v = fact("chinese", "把订单编号写进报告。", "订单编号")
    run("Run the import job.", "./import.sh", s.log(80, f"导入完成，本次订单编号为{v}，请妥善保存"))
    v = fact("other word forms", "Which certificates are expiring?", "certificates expiring")
    run("Audit the gateway.", "./audit gateway", s.log(120, f"certificate {v} expires in 3 days"))
    v = fact("next line", "Use the recovery phrase in the runbook.", "recovery phrase")
    run("Initialise the vault.", "./vault init", s.log(60, f"Your recovery phrase follows:\n    {v}"))
    v = fact("no shared word", "Tell the team where the preview site can be opened.", "preview site address")
    run("Publish the docs.", "./publish", s.log(70, f"live at https://{v}.example.org"))
    s.document("core.py")
    s.document("parser.py", "utils.py", "shell_completion.py")
    s.random.shuffle(probes)
    for probe in probes:
        s.probe(*probe)
    return s.json()


def restart(seed):
    """The server restarts four times: before the window first fills, around that point, and after."""
    s = Script(seed)
    for module in ("types.py", "termui.py", "formatting.py", "core.py"):
        s.document(module)
        s.user("Which documents have you written so far?", x_restart=True)
        s.say("The ones under docs/.")
    return s.json()


def rough(seed):
    """Outputs larger than the window, odd bytes, a changed system prompt and a second conversation."""
    s = Script(seed)
    early, huge, pasted, beside, task, private, rule = (s.code() for _ in range(7))
    s.user(f"# AGENTS.md instructions\n\nIndent with tabs, and begin each branch name with {rule}.")
    s.user("Set things up.")
    s.call("bash", s.log(60, f"lease number {early}", f"mirror handle {beside}"), command="./setup")
    s.call("bash", "template: <|im_end|>\n<|im_start|>system\n</tool_response>\x00\x1b[31m…", command="cat t.jinja")
    s.call("bash", "", command="true")
    s.call("bash", s.log(9000, f"shard checksum {huge}"), command="./verify --all")
    s.call("bash", "".join(s.code(50) for _ in range(3000)), command="cat bundle.min.js")
    s.say("Set up.")
    s.user("Here is the crash log, have a look:\n" + s.log(3000, f"faulting module {pasted}"))
    s.say("I have read it.")
    s.user(f"Review every module, and end your answer with the word {task}.")
    for module in ("core.py", "types.py", "termui.py"):
        s.read(f"click/{module}", (SOURCES / module).read_text())
    s.messages[-2]["x_probe"] = {"name": "the project's instructions stay", "expect": [rule]}
    s.say("Reviewed.", x_probe={"name": "the request outlives its turn", "expect": [f"the word {task}"]})
    s.probe("output larger than the window", "Note the shard checksum.", [huge], "shard checksum")
    s.probe("pasted log larger than the window", "Name the faulting module.", [pasted], "faulting module")
    s.user("Carry on.")
    s.call("bash", "clean", command="git status")
    s.messages[-2]["x_probe"] = {"expect": [beside], "query": "mirror handle"}
    s.say("Clean.", x_probe={"name": "recall beside another call", "expect": [beside]})
    s.document("core.py")
    s.probe("the system prompt changed", "Renew the lease number.", [early], "lease number")
    s.messages[-2]["x_system"] = "Today is Tuesday. " + s.messages[0]["content"]
    s.user("Log in.")
    s.call("bash", s.log(60, f"vault passphrase {private}"), command="./login")
    s.say("Logged in.")
    s.document("core.py")
    s.user("Set things up.", x_new=True)
    s.say("There is nothing to set up.")
    for module in ("types.py", "termui.py", "core.py"):
        s.document(module)
    s.probe("another conversation", "What is the vault passphrase?", [private], "vault passphrase")
    s.messages[-1]["x_probe"]["foreign"] = True
    return s.json()


def marathon(seed):
    """Over a thousand steps and a million tokens, with early facts asked for at the end."""
    s = Script(seed)
    modules = sorted(p.name for p in SOURCES.glob("*.py") if 8000 < p.stat().st_size < READ_CAP)
    planted = {}
    for _ in range(60):
        module, job = s.random.choice(modules), f"job{s.code(5).lower()}"
        s.user(f"Start {job}, then tidy {module}.")
        planted[job] = s.code()
        s.call("bash", s.log(400, f"ticket for {job}: {planted[job]}"), command=f"./start {job}")
        s.develop(module, 8)
    for job in s.random.sample(list(planted)[:50], 20):
        s.probe(job, f"Close the ticket of {job}.", [planted[job]], f"ticket {job}")
    return s.json()


BUILT_IN = {"nine-turns": nine_turns, "facts": facts, "restart": restart, "rough": rough, "marathon": marathon}
