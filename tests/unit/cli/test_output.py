import json

from mnemolog.cli.output import print_json, printable

STEERING = "a\x1b[2J\x9b\u202e\u2028\t好"


def test_no_text_can_steer_the_terminal(capsys):
    print_json({"text": STEERING})
    printed = capsys.readouterr().out
    assert json.loads(printed) == {"text": STEERING}
    assert (printed.replace("\n", "") + printable(STEERING)).isprintable() and "好" in printed
