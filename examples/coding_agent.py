"""What Claude Code's hooks do over two sessions. This script calls them in its place, in a scratch project.

mnemolog up --detach
python examples/coding_agent.py
"""

import json
import subprocess
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory(prefix="shop-") as project:
    subprocess.run(["mnemolog", "hooks", "install", project, "--timeout", "30"], check=True)
    hooks = json.loads(Path(project, ".claude/settings.local.json").read_text("utf-8"))["hooks"]

    def fire(event, session, **fields):
        call = json.dumps({"hook_event_name": event, "session_id": session, "cwd": project, **fields})
        command = hooks[event][0]["hooks"][0]["command"]
        output = json.loads(subprocess.check_output(command, shell=True, input=call, text=True))
        return output.get("hookSpecificOutput", {}).get("additionalContext") or output.get("systemMessage")

    fire("UserPromptSubmit", "monday", prompt="Always deploy from the branch trunk, never from main.")
    fire("Stop", "monday", last_assistant_message="I changed deploy.sh so that it refuses other branches.")

    print("At the next start:", fire("SessionStart", "tuesday", source="startup"))
    print("With a prompt:", fire("UserPromptSubmit", "tuesday", prompt="Which branch do we deploy from?"))
    subprocess.run(["mnemolog", "hooks", "uninstall", project], check=True)
