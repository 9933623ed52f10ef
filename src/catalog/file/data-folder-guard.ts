// Finds a `command` that is given the gateway's data folder. A server that reads files would hand
// its callers the secret in there, and with it the admin API.

import { readlinkSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, isAbsolute, join, normalize, relative, resolve } from 'node:path';
import { unescape } from 'node:querystring';
import { dataDirIn } from '../../platform/environment.js';
import type { SettingProblem } from '../../platform/validation.js';
import { CALLER_FOLDER } from './placeholders.js';
import type { ServiceEntry } from './service-schema.js';

const MAX_LINKS = 8;
const GATEWAY_FILES = ['secret', 'postgres', 'callers'];

const NETWORK_URL = /\b(?!file:)[a-z][a-z\d+.-]*:\/\/[^/\s][^\s,;]*/gi;
const FILE_URL = /\bfile:(?:\/\/[^/{.~]*)?([^?#,;]*)/gi;
const SHORT_OPTIONS = /^-[a-z]+(?=[./~])/i;
const SHELL = /(^|\/)(ba|da|a|k|z)?sh$/;
const SCRIPT_OPTION = /^-[a-z]*c$/;
const SHELL_WORD = /(?:"[^"]*"|'[^']*'|[^\s"';&|<>()])+/g;
const HOME = /^(~|\$HOME|\$\{HOME\})(?=\/|$)/;
const WORKING_FOLDER = /^(\$PWD|\$\{PWD\})(?=\/|$)/;

/** Follows links as the system does, also in a path whose end does not exist yet. */
function realPathOf(path: string, links = 0): string {
  try {
    return realpathSync.native(path);
  } catch {
    if (dirname(path) === path) return path;
  }
  const parent = realPathOf(dirname(path), links);
  const entry = join(parent, basename(path));
  try {
    return links < MAX_LINKS ? realPathOf(resolve(parent, readlinkSync(entry)), links + 1) : entry;
  } catch {
    return entry;
  }
}

/** True also if the two are the same. */
function holds(folder: string, path: string): boolean {
  return relative(folder, path).split('/')[0] !== '..';
}

/** The strings of a list or an object that is written as JSON. */
function stringsInJson(text: string): string[] {
  if (!/^\s*(\[|\{\s*")/.test(text)) return [];
  return [...text.matchAll(/"([^"]*)"/g)].map(([, content = '']) => content);
}

/** Whatever a server might read as a path in an argument or a variable's value. */
function pathsIn(word: string): string[] {
  const local = word.replace(NETWORK_URL, '').replace(SHORT_OPTIONS, '');
  const value = local.slice(local.indexOf('=') + 1);
  return [
    local,
    value,
    ...local.split(/[=:,;]/),
    ...[...local.matchAll(FILE_URL)].map(([, path = '']) => unescape(path)),
    ...stringsInJson(local),
    ...stringsInJson(value),
  ]
    .map((path) => path.trim())
    .filter(Boolean);
}

interface Word {
  key: string[];
  text: string;
  /** The folder that a relative path starts from. */
  base: string;
  home: string;
}

/** It keeps "..", whose meaning depends on links and on the caller's folder. */
function absolutePath(written: string, { base, home }: Word): string {
  const path = written.replace(HOME, () => home).replace(WORKING_FOLDER, '.');
  return isAbsolute(path) ? path : `${base}/${path}`;
}

function wordsOfScript(script: Word): Word[] {
  const words: Word[] = [];
  let { base } = script;
  let previous = '';
  for (const [quoted] of script.text.matchAll(SHELL_WORD)) {
    const word = { ...script, text: quoted.replace(/["']/g, ''), base };
    if (previous === 'cd') base = absolutePath(word.text, word);
    else words.push(word);
    previous = word.text;
  }
  return words;
}

function wordsOf({ command = [], env = {} }: ServiceEntry, base: string, home: string): Word[] {
  return [
    ...command.slice(1).flatMap((text, at) => {
      const word = { key: ['command'], text, base, home };
      // The shell may be started by another program, such as env or sudo.
      const before = command.slice(0, at + 1);
      const isScript = SCRIPT_OPTION.test(before.at(-1)!) && before.some((arg) => SHELL.test(arg));
      return isScript ? wordsOfScript(word) : word;
    }),
    ...Object.entries(env).map(([name, text]) => ({ key: ['env', name], text, base, home })),
  ];
}

class DataFolder {
  /** A link to the data folder leads into it too, so both places count. */
  private readonly places: string[];
  private readonly offLimits: string[];

  constructor(
    readonly path: string,
    workingFolder: string,
  ) {
    const real = realPathOf(path);
    this.places = [real, join(realPathOf(dirname(path)), basename(path))];
    // For a command that runs in the data folder, every plain word is a path inside it.
    const runsInside = holds(real, realPathOf(workingFolder));
    this.offLimits = runsInside ? GATEWAY_FILES.map((name) => join(real, name)) : [real];
  }

  /** How an absolute path would expose the folder, if it would. */
  exposureBy(path: string): string | undefined {
    // Some programs resolve ".." before they follow links, and some after.
    for (const real of [realPathOf(path), realPathOf(resolve(path))]) {
      if (this.places.includes(real)) return 'is';
      if (this.places.some((place) => holds(real, place))) return 'holds';
      if (this.offLimits.some((place) => holds(place, real))) return 'is inside';
    }
    return undefined;
  }
}

function staysInCallerFolder(path: string): boolean {
  const rest = path.slice(path.indexOf(CALLER_FOLDER) + CALLER_FOLDER.length);
  const [ending = ''] = rest.split(/[=:,;?"'\s]/);
  if (ending !== '' && !ending.startsWith('/')) return false;
  return normalize(`.${ending}`).split('/')[0] !== '..';
}

function problemWith(written: string, word: Word, data: DataFolder) {
  const path = absolutePath(written, word);
  if (path.includes(CALLER_FOLDER)) {
    if (staysInCallerFolder(path)) return undefined;
    return `"${written}" leads out of the caller's folder; expected ${CALLER_FOLDER} or a path inside it`;
  }
  const exposure = data.exposureBy(path);
  if (!exposure) return undefined;
  return (
    `"${written}" ${exposure} the data folder ${data.path}, so callers could read the gateway's ` +
    `secret. Name a folder that has only what callers may see, or ${CALLER_FOLDER}, ` +
    'or move the data folder and set OSTIARY_DATA_DIR'
  );
}

/** At most one problem for each argument or variable. Commands run beside the file. */
export function dataFolderProblems(
  services: ReadonlyMap<string, ServiceEntry>,
  configPath: string,
  env: NodeJS.ProcessEnv,
): SettingProblem[] {
  const workingFolder = resolve(dirname(configPath));
  const data = new DataFolder(dataDirIn(env), workingFolder);
  return [...services].flatMap(([id, entry]) => {
    const home = entry.env?.HOME ?? env.HOME ?? homedir();
    return wordsOf(entry, workingFolder, home).flatMap((word) => {
      const problems = pathsIn(word.text).map((path) => problemWith(path, word, data));
      const message = problems.find(Boolean);
      return message ? { path: ['services', id, ...word.key], message } : [];
    });
  });
}
