// Says where paths really lead, and which further paths the login's files name. Changes nothing.
const fs = require("fs");
const path = require("path");
const asked = JSON.parse(process.argv[1]);
const MAX_SCRIPTS = 1000;
const MAX_SCRIPT_BYTES = 1 << 20;

const attempt = (action, otherwise) => {
  try {
    return action();
  } catch {
    return otherwise;
  }
};
const children = (folder) => attempt(() => fs.readdirSync(folder, { withFileTypes: true }), []);

// Name by name, since whoever can replace a link on the way decides where it ends.
function follow(start) {
  const left = start.split("/");
  const links = [];
  let real = "/";
  while (left.length && links.length < 40) {
    const next = path.join(real, left.shift());
    const target = attempt(() => fs.readlinkSync(next));
    if (target) {
      links.push(next);
      left.unshift(...target.split("/"));
    }
    real = !target ? next : target.startsWith("/") ? "/" : real;
  }
  return { real, links, exists: fs.existsSync(real) };
}

const variables = new Map([["HOME", [asked.home]], ["XDG_CONFIG_HOME", [`${asked.home}/.config`]]]);
const VARIABLE = /\$\{(\w+)(?::?[-=]([^{}]*))?\}|\$(\w+)/;

// Each thing that a word may stand for. What cannot be known becomes `*`.
function expand(word, depth = 0) {
  const found = VARIABLE.exec(word);
  if (!found || depth > 3) return [word.replace(/(^|:)~(?=\/|$)/g, (_, at) => at + asked.home)];
  const [, braced, fallback, bare] = found;
  const values = (variables.get(braced ?? bare) ?? ["*"]).concat(fallback || []);
  const filled = values.map((value) => word.replace(VARIABLE, () => value));
  return filled.flatMap((text) => expand(text, depth + 1)).slice(0, 32);
}

const named = {}; // path: the file that names it
const scripts = new Set(asked.scripts);
const PREFIX = /^(if|then|else|elif|do|while|!|\{|exec|command|builtin|eval|nohup|and|or|-.*)$/;
const READS = /^\\?(\.|source)$/;
const INTERPRETS = /(^|\/)((ba|z|da)?sh|python[\d.]*|node|perl|ruby|cat|env)$/;
const LEADS_TO_CODE = new Set(
  `PATH path FPATH fpath fish_user_paths ENV BASH_ENV ZDOTDIR LD_PRELOAD LD_LIBRARY_PATH NODE_PATH
  PYTHONPATH PYTHONSTARTUP PERL5LIB RUBYLIB`.split(/\s+/),
);

function name(words, file, isScript) {
  for (const text of words.flatMap((word) => expand(word)).flatMap((word) => word.split(":"))) {
    if (/^[*$]|^$/.test(text) || (!isScript && !text.includes("/"))) continue;
    const [known] = text.split(/\/[^/]*[*?[$]/);
    const whole = path.resolve(asked.home, known || "/");
    named[whole] ??= file;
    if (isScript && (known === text || whole !== asked.home)) scripts.add(whole);
  }
}

function assign(variable, words, file) {
  const values = words.flatMap((word) => expand(word)).filter((value) => value.includes("/"));
  if (LEADS_TO_CODE.has(variable)) name(values, file, /ENV$|ZDOTDIR/.test(variable));
  if (variable === "PATH" || variable === "HOME") return;
  const earlier = variables.get(variable) ?? ["*"];
  variables.set(variable, [...new Set([...values, ...earlier])].slice(0, 8));
}

// Not a shell parser: it finds what is sourced, run or put on a search path in plain sight.
function scan(text, file) {
  const commentOrCasePattern = /(^|[ \t])#.*|^[ \t]*[^\s()]+\)/gm;
  const code = text.replace(/\\\n/g, " ").replace(commentOrCasePattern, "");
  for (const command of code.split(/[\n;&|`]|\$\(|<\(/)) {
    const quoted = command.match(/(?:"[^"]*"|'[^']*'|[^\s"'()])+/g) ?? [];
    const words = quoted.map((word) => word.replace(/["']/g, ""));
    const isList = /^[^=]*=\(/.test(command);
    while (words.length) {
      const word = words.shift();
      const [, variable, value] = /^(\w+)\+?=(.*)/.exec(word) ?? [];
      if (variable) assign(variable, isList ? words.splice(0) : [value], file);
      else if (/^(for|set|setenv)$/.test(word)) {
        const [list, ...values] = words.splice(0).filter((item) => !item.startsWith("-"));
        if (list) assign(list, values, file);
      } else if (READS.test(word)) name(words.splice(0).slice(0, 1), file, true);
      else if (/^(fish_add_path|path_?(add|munge|append|prepend))$/i.test(word)) {
        name(words.splice(0), file, false);
      } else if (!PREFIX.test(word) && !/^(export|local|declare|typeset|readonly)$/.test(word)) {
        name([word], file, false);
        if (!INTERPRETS.test(word)) break;
      }
    }
  }
}

const srt = follow(asked.srt).real;
const manifest = attempt(() => JSON.parse(fs.readFileSync(path.join(srt, "../../package.json"))));
const isPackage = manifest?.name === "@anthropic-ai/sandbox-runtime";
const folder = isPackage ? path.join(srt, "../..") : null;
if (!isPackage) scripts.add(srt); // a shim

for (const file of scripts) {
  if (scripts.size > MAX_SCRIPTS) throw `the login reads over ${MAX_SCRIPTS} files`;
  const stat = attempt(() => fs.statSync(file));
  if (stat?.isFile() && stat.size < MAX_SCRIPT_BYTES) {
    scan(attempt(() => fs.readFileSync(file, "utf8"), ""), file);
  }
  for (const child of children(file)) {
    if (!child.isDirectory()) scripts.add(path.join(file, child.name));
  }
}

const programs = [asked.srt, asked.node, process.execPath];
const places = new Set([...asked.places, ...programs, ...scripts, ...Object.keys(named)]);
const folders = new Set([...places].map((place) => follow(place).real));
folders.delete(follow(asked.home).real); // its links are mostly shortcuts, and we name the others
const inside = [...folders].flatMap((place) =>
  children(place)
    .filter((child) => child.isSymbolicLink())
    .map((child) => path.join(place, child.name)),
);
const ways = (paths) => Object.fromEntries([...paths].map((start) => [start, follow(start)]));
console.log(
  JSON.stringify({
    paths: ways(asked.paths),
    places: ways(places),
    links: ways(inside),
    named,
    scripts: [...scripts],
    libraries: [
      folder?.replace(/(\/node_modules)\/.*/, "$1"),
      path.join(process.execPath, "../../lib"),
    ],
    folder,
    version: isPackage ? manifest.version : null,
    seccomp: isPackage && fs.existsSync(`${folder}/vendor/seccomp/${process.arch}/apply-seccomp`),
  }),
);
