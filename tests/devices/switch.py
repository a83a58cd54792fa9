"""A stand-in for a switch in the style of Cisco IOS. It logs each line that it carries out.

With the argument `menu` it is a bastion, which first asks where to go.
"""

import os
import sys
import time
import tty

SECRET = "en4ble-pw"
PAGE = 20


def say(text):
    os.write(1, text.replace("\n", "\r\n").encode())


def key():
    pressed = os.read(0, 1).decode()
    if not pressed:
        sys.exit()
    return pressed


def log(line):
    with open(os.path.expanduser("~/log"), "a") as file:
        print(line, file=file)


def read_line(prompt, hidden=False, has_help=True):
    say(prompt)
    line = ""
    while (pressed := key()) != "\r":
        if pressed == "\x03":
            say("\n")
            return None
        if pressed == "\x15":
            say("\b \b" * len(line))
            line = ""
        elif pressed == "?" and has_help and not hidden:
            say(f"?\n  <cr>  Do it\n\n{prompt}{line}")
        else:
            line += pressed
            say("" if hidden else pressed)
    say("\n")
    return line


def page(lines):
    for number, line in enumerate(lines, 1):
        say(f"{line}\n")
        if number % PAGE == 0:
            say(" --More-- ")
            key()
            say("\b" * 10 + " " * 10 + "\b" * 10)


def enable():
    for _ in range(3):
        if (typed := read_line("Password: ", hidden=True)) is None:
            return False
        log("right password" if typed == SECRET else "wrong password")
        if typed == SECRET:
            return True
    say("% Bad secrets\n")
    return False


def switch(name):
    say("############\n# Keep out #")
    time.sleep(0.05)
    say("\n############\nPress any key to continue")
    key()
    say("\n")
    mode, prompt = ">", None
    while (line := read_line(name + mode if prompt is None else prompt)) != "exit":
        prompt = None
        if not line:
            continue
        log(line)
        if line == "enable":
            mode = "#" if enable() else mode
        elif line == "configure" and mode == "#":
            mode = "(config)#"
        elif line.startswith("hostname "):
            name = line.split()[1]
        elif line.startswith("ssh "):
            name, mode = line.split()[1], ">"
        elif line == "show run":
            page(f"line {number} #" for number in range(70))
        elif line == "banner login ^":
            say("Enter TEXT message.  End with the character '^'.\n")
            while "^" not in (text := read_line("", has_help=False)):
                log(f"text {text}")
        elif line in ("show inventory", "show inventory below"):
            read_line("fans\nPress Enter to continue..." + "\n" * line.endswith("below"))
            say("disks\n")
        elif line == "wlan":
            say("\nIncorrect usage.  Use the '?' or <TAB> key to list commands.\n\n")
        elif line == "system-view":
            prompt = "HRP_A[fw1]"
        elif line == "show slow":
            say("Building configuration...")
            time.sleep(1.5)
            say("\ndone\n")
        elif line == "show noisy":
            say(f"{name}{mode}\n%LINK-3: down\n")
            prompt = ""
        elif line.startswith("show "):
            say(f"{line[5:]}\n")
        elif line == "reload":
            say("Proceed with reload? [confirm]")
            log("reloaded" if key() in "y\r" else "not reloaded")
            say("\n")
        elif line in ("ping", "ping noisy"):
            say("!!!")
            while key() != "\x03":
                pass
            say("\n")
            if line == "ping noisy":
                say(f"{name}{mode} 2027/01/02 10:00:00 STARVATION\n")
                prompt = ""
        else:
            say("       ^\n% Invalid input detected at '^' marker.\n")


tty.setraw(0)
if "menu" not in sys.argv:
    switch("sw1")
while "menu" in sys.argv:
    choice = read_line("1) core\n2) edge\nSelect a host: ")
    log(f"chose {choice}")
    say("Connecting...\nedge>")
    while (line := read_line("")) != "exit":
        say(f"edge did {line}\nedge>")
