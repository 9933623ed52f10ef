import { readFileSync } from 'node:fs';
import { UserError } from '../../platform/errors.js';
import { invalidSettings, validate, type SettingProblem } from '../../platform/validation.js';
import { dataFolderProblems } from './data-folder-guard.js';
import { fileSchema, type FileSettings } from './file-schema.js';
import { Variables } from './variables.js';
import { parseYaml, toPlain, withLineFeeds } from './yaml-tree.js';

// Common mistakes in saving, pasting and typing, which would otherwise give misleading errors.
const SAVING_SLIPS: [RegExp, string][] = [
  [/^[^#\n]*:[\u00a0\u202f]/m, 'has a no-break space after a colon. Type an ordinary space there.'],
  [/^[ \t-]*[\u00a0\u202f]/m, 'is indented with a no-break space. Type ordinary spaces there.'],
  [/^(```|~~~)/m, 'is a Markdown code fence. Delete the lines that open and close it.'],
  [/^[ \t]*\/\/ /m, 'is a // comment, which neither JSON nor YAML has. Delete it.'],
  [/^(<{7}|>{7}) /m, 'marks a merge conflict. Resolve it.'],
];
const TYPING_SLIPS: [RegExp, string][] = [
  [
    /^[^#\n]*?[:-] +(?:[{[](?:[^'"#\n]|'[^'\n]*'|"[^"\n]*")*?)?\{[\w.]+\}/m,
    'has a {name} that YAML reads as keys with values. Put the whole value in quotes.',
  ],
  [
    /^[^#\n'"]*[:[,-] *\*(?![\w-])/m,
    "has a * that YAML reads as an alias. Write it in quotes: '*'.",
  ],
  [
    /^[^#\n]*\btype: *\[[^\]\n]*(?<!['"])\bnull\b/m,
    "has null in a list of types, where YAML reads it as no value. Write it in quotes: 'null'.",
  ],
];

function slipsIn(saved: string, slips = [...SAVING_SLIPS, ...TYPING_SLIPS]): string[] {
  const text = withLineFeeds(saved);
  return slips.flatMap(([pattern, advice]) => {
    const at = text.search(pattern);
    return at === -1 ? [] : [`Line ${text.slice(0, at).split('\n').length} ${advice}`];
  });
}

/** Likely causes, from saving or pasting, of an error in any YAML or JSON file. */
export const savingSlipsIn = (text: string): string[] => slipsIn(text, SAVING_SLIPS);

/** Undefined if there is no such file. */
export function readText(path: string): string | undefined {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT') return undefined;
    if (code === 'ERR_ENCODING_INVALID_ENCODED_DATA') {
      throw new UserError(`${path} is not UTF-8 text. Save it with the UTF-8 encoding.`);
    }
    throw new UserError(`${path} cannot be read: ${message}`);
  }
}

export interface ConfigFile {
  path: string;
  text: string;
  settings: FileSettings;
  /** The data as typed, with its `${NAME}`s. It has the shape that `fileSchema` takes. */
  written: unknown;
  variables: Variables;
  warnings: SettingProblem[];
}

/** A reload cannot fix this error, because a running process's variables do not change. */
export class UnsetVariableError extends UserError {}

export function readConfigFile(path: string, env: NodeJS.ProcessEnv): ConfigFile {
  const text = readText(path);
  if (text === undefined) {
    throw new UserError(`${path} does not exist. Run "ostiary init", or set OSTIARY_CONFIG.`);
  }
  const variables = new Variables(env, path);
  try {
    const { root, warnings, lineOf } = parseYaml(text, path);
    const filled = toPlain(root, (value, place) => variables.fill(value, place)) ?? {};
    if (variables.problems.length > 0) {
      throw new UnsetVariableError(invalidSettings(path, variables.problems).message);
    }
    // A rule's path gives only its index in the list, so the line number is added to help find it.
    const settings = validate(fileSchema, filled, path, ({ path: at, message }) => ({
      path: at,
      message: at[0] === 'rules' ? `${message} (line ${lineOf(at)})` : message,
    }));
    const exposures = dataFolderProblems(settings.services, path, env);
    if (exposures.length > 0) throw invalidSettings(path, exposures);
    const written = toPlain(root, (value) => value);
    warnings.push(...variables.warnings);
    return { path, text, settings, written, variables, warnings };
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof UnsetVariableError) throw error;
    throw new UserError([variables.hide(error.message), ...slipsIn(text)].join('\n'));
  }
}
