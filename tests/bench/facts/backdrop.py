"""The routine text that facts are buried in. In a template, <a|b> is a choice, <N> a number and <H> a hash."""

import re
from pathlib import Path

SERVICE = "<auth|cart|mail|feed|media|geo|chat|stats>-<N>"
ADDRESS = "10.25<0|1>.<B>.<B>"
CLOCK = "<10|11|12|13|14>:<10|21|32|43|54>:<05|16|27|38|49>"
HEADERS = {
    "yaml": "services:",
    "xml": "<project>\n  <dependencies>",
    "csv": "account,region,opened,balance,state",
    "table": "NAME   STATUS   MACHINE_TYPE   ZONE",
    "frames": "Traceback (most recent call last):",
    "java": 'Exception in thread "main" java.lang.IllegalStateException: startup failed',
    "json": "{",
    "coverage": "Name                  Stmts   Miss  Cover",
    "sockets": "State  Recv-Q  Send-Q  Local  Peer  Process",
}
ROWS = {
    "build": [f"{CLOCK} <fetching|unpacking|compiled|cached|checked> <module|asset|layer|target> {SERVICE} in <B>ms"],
    "env": ["<APP|MAX|MIN|UPLOAD|CACHE>_<SIZE|DIR|BYTES|MODE|LIMIT>_<N>=<N>"],
    "git": [
        "commit <H>\nAuthor: ci <ci@example.org>\nDate:   Mon Mar 3 09:00:00 2025\n\n"
        "    <Fix|Tidy|Speed up|Document> the <cache|router|parser|exporter>\n"
    ],
    "yaml": [
        f"  {SERVICE}:\n    image: registry.example.org/svc:<B>\n    resources:\n      cpu: <B>\n    replicas: <B>"
    ],
    "xml": [
        f"    <dependency>\n      <groupId>org.example</groupId>\n      <artifactId>{SERVICE}</artifactId>\n"
        "      <version>1.<B></version>\n    </dependency>"
    ],
    "ini": [f"[{SERVICE}]\nenabled = <true|false>\nworkers = <B>\ntimeout = <B>"],
    "csv": ["ACC-<N>,<north|south>,2020-01-<10|20>,<N>,<open|closed>"],
    "table": [f"{SERVICE}   <RUNNING|STOPPED>   n2-standard-<2|4>   zone-<B>"],
    "frames": ['  File "jobs/stage_<B>.py", line <B>, in apply\n    return step(batch)'],
    "java": ["\tat org.example.<Boot|Web|Bean>Factory.<create|init|refresh>(Factory.java:<B>)"],
    "blob": [f'"{SERVICE}":{{"plan":"<free|gold>","seats":<B>,"webhookSecret":"<H>"}}'],
    "json": [f'  "{SERVICE}": {{\n    "size": <B>,\n    "driver": "pg",\n    "idleTimeout": "<B>s"\n  }},'],
    "pytest": ["tests/test_<orders|sync|users>.py::test_<create|update|list>_<N> PASSED"],
    "coverage": ["app/mod_<N>.py       <B>     <B>    <71|88|100>%"],
    "sockets": ['LISTEN  0  128  127.0.0.1:<N>  0.0.0.0:*  users:(("<node|java>",pid=<N>))'],
    "sums": ["<H> *fixtures/<golden|raw|v2>/v<N>.bin"],
    "access": [f'{ADDRESS} - - [04/Dec/2030:{CLOCK} +0000] "<GET|POST> /<api|img>/<N> HTTP/1.1" <200|200|304|404> <N>'],
    "sshd": [
        f"Dec 10 {CLOCK} lab sshd[<N>]: {message}"
        for message in (
            f"Failed password for <root|invalid user admin|invalid user test> from {ADDRESS} port <N> ssh2",
            f"pam_unix(sshd:auth): authentication failure; logname= uid=0 tty=ssh ruser= rhost={ADDRESS} user=root",
            f"Received disconnect from {ADDRESS}: 11: Bye Bye [preauth]",
            f"Invalid user <admin|test|oracle> from {ADDRESS}",
        )
    ],
    "hdfs": [
        f"081109 <N> <B> {message}"
        for message in (
            f"INFO dfs.DataNode$PacketResponder: Received block blk_<N><N> of size <N> from /{ADDRESS}",
            "INFO dfs.DataNode$PacketResponder: PacketResponder <0|1|2> for block blk_-<N><N> terminating",
            f"INFO dfs.FSNamesystem: BLOCK* NameSystem.addStoredBlock: blockMap updated: {ADDRESS}:50010 blk_<N><N>",
            f"WARN dfs.DataNode$DataXceiver: {ADDRESS}:50010:Got exception while serving blk_<N><N> to /{ADDRESS}:",
        )
    ],
    "syslog": [
        f"Jun <14|15|17> {CLOCK} combo {message}"
        for message in (
            "su(pam_unix)[<N>]: session <opened|closed> for user <news|cyrus>",
            f"ftpd[<N>]: connection from {ADDRESS} ()",
            "kernel: <Memory|Freeing memory|Process table|BIOS-e820>: <N>k <available|reserved>",
            "logrotate: ALERT exited abnormally with [1]",
        )
    ],
    "apache": [
        f"[Sun Dec 04 {CLOCK} 2005] {message}"
        for message in (
            "[notice] jk2_init() Found child <N> in scoreboard slot <B>",
            "[notice] workerEnv.init() ok /etc/httpd/conf/workers2.properties",
            "[error] mod_jk child workerEnv in error state <6|7>",
        )
    ],
    "zookeeper": [
        f"2015-07-29 {CLOCK},<B> - {message}"
        for message in (
            "WARN  [RecvWorker:QuorumCnxManager$RecvWorker@762] - Connection broken for id <N>, my id = 1, error =",
            "INFO  [QuorumPeer[myid=1]:FastLeaderElection@774] - Notification time out: <N>",
            "INFO  [CommitProcessor:1:ZooKeeperServer@595] - Established session 0x<H> with negotiated timeout <N>",
        )
    ],
}
SMALL_TALK = (
    "<That sounds great!|Wow.|Oh, I know.|Thanks, Ines!|Thanks, Tomas!|Good for you.> "
    "<I love how|It's funny how|My friend says|I keep thinking that|I read that> "
    "<the bakery|a dog|running|a good book|family time|work|music|a trip|the car|a class|the city|camping|the kids> "
    "<can make a day better|takes so much time|helps me relax|brings people together|is never what you plan>. "
    "<How was your week?|What have you been up to?|Keep going!|Any plans for the weekend?|>"
)
MODULES = ["argparse", "configparser", "tarfile", "smtplib", "logging/handlers", "http/server", "zipfile/__init__"]


def fill(template, random):
    def choose(slot):
        numbers = {"N": random.randrange(10_000, 30_000), "B": random.randrange(100, 255)}
        if slot[1] == "H":
            return random.randbytes(8).hex()
        return str(numbers.get(slot[1]) or random.choice(slot[1].split("|")))

    return re.sub(r"<([NBH]|[^<>]*\|[^<>]*)>", choose, template)


def source(module):
    return (Path(re.__file__).parents[1] / f"{module}.py").read_text()[:50_000]


def bury(text, among, random, rows=150):
    if among == "none":
        return text
    if among == "source":
        lines = source("shlex").splitlines()
    else:
        lines = [fill(random.choice(ROWS[among]), random) for _ in range(rows)]
    at_end = among in ("frames", "java", "coverage")
    lines.insert(len(lines) if at_end else random.randrange(len(lines) // 4, len(lines) * 3 // 4), text)
    return "{" + ",".join(lines) + "}" if among == "blob" else "\n".join(filter(None, [HEADERS.get(among), *lines]))
