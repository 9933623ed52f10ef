import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import { SetupError } from '../setup-error.mjs';

const variables = z
  .object({
    EXAMPLES_HOST: z.string().default('127.0.0.1'),
    EXAMPLES_PORT: z
      .string()
      .refine((digits) => /^\d+$/.test(digits) && Number(digits) < 65_536, 'expected a port number')
      .transform(Number)
      .default(9001),
    EXAMPLES_DOCUMENTS: z.string().default(fileURLToPath(new URL('../notes', import.meta.url))),
    EXAMPLES_LECTIONARY: z.string().optional(),
    EXAMPLES_LLM_URL: z
      .url({ protocol: /^https?$/, error: 'expected a URL that starts with http:// or https://' })
      .refine((url) => !/\/\/[^/]*@/.test(url), 'expected no credentials; use EXAMPLES_LLM_KEY')
      .optional(),
    EXAMPLES_LLM_MODEL: z.string().optional(),
    EXAMPLES_LLM_KEY: z
      .string()
      .regex(/^[\x21-\x7e]+$/, 'expected ASCII text without spaces')
      .optional(),
  })
  .refine((env) => !env.EXAMPLES_LLM_URL === !env.EXAMPLES_LLM_MODEL, {
    path: ['EXAMPLES_LLM_URL and EXAMPLES_LLM_MODEL'],
    message: 'expected both or neither',
  });

export function loadSettings() {
  // An empty variable, as compose files leave them, counts as unset.
  const trimmed = Object.entries(process.env).map(([key, text]) => [
    key,
    text?.trim() || undefined,
  ]);
  const { data: env, error } = variables.safeParse(Object.fromEntries(trimmed));
  if (error) {
    const problems = error.issues.map(({ path, message }) => `${path.join('.')}: ${message}`);
    throw new SetupError(problems.join('\n'));
  }
  const { EXAMPLES_LLM_URL: url, EXAMPLES_LLM_MODEL: name, EXAMPLES_LLM_KEY: key } = env;
  return {
    host: env.EXAMPLES_HOST,
    port: env.EXAMPLES_PORT,
    documentsFolder: env.EXAMPLES_DOCUMENTS,
    lectionaryFile: env.EXAMPLES_LECTIONARY,
    model: url && name ? { url, name, key } : undefined,
  };
}
