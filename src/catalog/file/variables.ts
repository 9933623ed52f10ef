// `${NAME}` in the configuration's values.

import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseEnv } from 'node:util';
import type { SettingProblem } from '../../platform/validation.js';

const VARIABLE = /\$(\$?)\{([^}]*)\}/g;
// $NAME, $(NAME) and %NAME%, as shells, Kubernetes and Windows write a variable.
const FOREIGN_VARIABLE = /(?<![\w$%])(?:\$\(?([A-Z][A-Z\d_]{2,})\b\)?|%([A-Z][A-Z\d_]{2,})%(?!\w))/;
// A shorter value is no secret, and may well be an ordinary word.
const SHORTEST_SECRET = 8;

/** Fills in the variables of one reading of the file, and notes what went wrong. */
export class Variables {
  readonly problems: SettingProblem[] = [];
  readonly warnings: SettingProblem[] = [];
  private readonly secrets: { value: string; name: string; path: string[] }[] = [];

  constructor(
    private readonly env: NodeJS.ProcessEnv,
    private readonly configPath: string,
  ) {}

  fill(text: string, path: string[]): string {
    const [foreign, name, windowsName] = FOREIGN_VARIABLE.exec(text) ?? [];
    if (foreign && !path.some((key) => /^(description|examples|inputSchema|command)$/.test(key))) {
      const message = `${foreign} is used as it stands. For a variable, write \${${name ?? windowsName}}`;
      this.warnings.push({ path, message });
    }
    return text.replace(VARIABLE, (whole, escaped: string, written: string) => {
      if (escaped) return whole.slice(1);
      const variable = written.trim();
      const value = this.env[variable] ?? '';
      if (!value.trim()) this.problems.push({ path, message: this.whyUnset(variable) });
      // Messages show a URL without its query, and its path may be secret too.
      const forms = new Set([value.trim(), value.trim().replace(/^(https?:[^?#]*).*/i, '$1')]);
      for (const form of forms) this.secrets.push({ value: form, name: variable, path });
      return value;
    });
  }

  /** The text with `${NAME}` in place of each value that was filled in, anywhere or `under` a key. */
  hide(text: string, under: string[] = []): string {
    return this.secrets
      .filter(({ value }) => value.length >= SHORTEST_SECRET && text.includes(value))
      .filter(({ path }) => under.every((key, at) => path[at]?.trim().normalize() === key))
      .sort((one, other) => other.value.length - one.value.length)
      .reduce((rest, { value, name }) => rest.split(value).join(`\${${name}}`), text);
  }

  private whyUnset(variable: string): string {
    const [, name] = /^(\w+)(:|[-?+=])/.exec(variable) ?? [];
    if (name) return `a variable takes no default value or modifier; write \${${name}}, and set it`;
    if (variable.startsWith('{')) return 'expected ${NAME}, with one pair of braces';
    const unset = `the environment variable ${variable} is not set, or is blank`;
    const envFile = join(dirname(this.configPath), '.env');
    if (!isSetIn(envFile, variable)) return unset;
    return `${unset}. It is in ${envFile}, which is not read; load that first, as with: set -a; . ./.env`;
  }
}

function isSetIn(envFile: string, variable: string): boolean {
  try {
    return Object.hasOwn(parseEnv(readFileSync(envFile, 'utf8')), variable);
  } catch {
    return false;
  }
}
