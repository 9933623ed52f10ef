import type { Command } from 'commander';
import { writeFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { Environment } from '../platform/environment.js';
import { UserError } from '../platform/errors.js';

const STARTER = `# Ostiary's configuration. "ostiary check" validates it.
# \${VAR} in a value comes from the environment.

name: My gateway

# The address that callers use. Set it when a proxy stands in front.
# publicUrl: https://agents.example.com

# Customers sign in at /portal, and from any MCP client that is given the gateway's URL.
portal: true

# Without "auth", callers use tokens from: ostiary token --account acme --plan pro
# auth:
#   issuer: https://id.example.com
#   audience: https://agents.example.com
#   planClaim: plan

# A plan gives each pool its limits: per second, minute, hour, day or month, or unlimited.
defaultPlan: free
plans:
  free: {}
  pro:
    default: [15/minute, 10000/month]

# A skill is one of your services. The gateway POSTs it JSON and returns its answer.
defaultSkill: my_skill
skills:
  my_skill:
    url: http://127.0.0.1:9000/
    description: Say what it does; agents choose skills by this.
    # protocol: rest     # or a2a or mcp, for a service that you would rather not change
    # pool: default
    # timeout: 60s
    # headers:
    #   Authorization: Bearer \${MY_SKILL_KEY}

# Or take many skills from an OpenAPI document or an MCP server, then run "ostiary sync".
# services:
#   invoices:
#     openapi: http://127.0.0.1:9003/openapi.json
#     include: ['*']
#     public: true       # list its skills on the agent card that needs no token

# retention:
#   tasks: 24h           # the content of calls
#   calls: 90d           # the ledger, which holds no content
`;

/**
 * The comment that points an editor at this installation's JSON Schema. The path is relative when
 * Ostiary is installed under the file's folder, so that it also works in another checkout.
 */
function schemaComment(configPath: string): string {
  const schema = new URL('../../ostiary.schema.json', import.meta.url).href;
  const folder = new URL('.', pathToFileURL(configPath)).href;
  const place = schema.startsWith(folder) ? `./${schema.slice(folder.length)}` : schema;
  return `# yaml-language-server: $schema=${place}\n`;
}

function init(): void {
  const { configPath } = new Environment();
  try {
    writeFileSync(configPath, schemaComment(configPath) + STARTER, { flag: 'wx' });
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === 'EEXIST') throw new UserError(`${configPath} already exists, and is unchanged.`);
    throw new UserError(`${configPath} cannot be written: ${message}`);
  }
  console.log(`Wrote ${configPath}. Put your service's URL in it, then run "ostiary serve".`);
}

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .description('Write a commented starter ostiary.yaml. Never overwrites.')
    .action(init);
}
