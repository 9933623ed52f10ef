// The protocols that services speak. Other code asks for a skill's capabilities, and never tests
// its protocol.

import { FIELD } from '../catalog/file/placeholders.js';
import type { ServiceConfig, SkillConfig } from '../catalog/file/skill-schema.js';
import type { JsonObject } from '../platform/json/json.js';
import { perObject } from '../platform/memo.js';
import { isAppOnly } from '../wire/mcp/apps.js';
import type { Part } from '../wire/parts.js';
import { A2aAdapter } from './a2a/adapter.js';
import type { Adapter } from './adapter.js';
import { httpOperation } from './http/operation.js';
import { argumentsFor, McpAdapter } from './mcp/adapter.js';
import type { CallerFolders } from './mcp/stdio/caller-folders.js';
import { fileTypesOf, withFilesInBody } from './rest/files.js';
import { argumentsOf, restOperation } from './rest/operation.js';

export interface Capabilities {
  /** What it is to an MCP caller: one tool, or all of a service's resources or prompts. */
  kind: 'tool' | 'resources' | 'prompts';
  /** A2A does not offer it. It is not a tool, or it is a tool that only its app calls. */
  isMcpOnly?: boolean;
  /** The media types of the files that it accepts. */
  fileTypes: string[];
  /** It may reply with a question, and take the answer in the same task. */
  canAsk?: true;
  /** The service chooses an id for each of a caller's contexts, which must be remembered. */
  choosesContexts?: true;
  /** Adjacent text parts of its answer may be the pieces of one text that it streamed. */
  keepsPieces?: true;
  /** It takes any named fields even without an inputSchema, and requires these. */
  requiredFields?: string[];
  /** The fields that it gets for a message. Absent if it gets the parts themselves. */
  argumentsOf?: (parts: Part[]) => JsonObject;
  /** Its parts were read from an MCP result, which can be rebuilt as the server wrote it. */
  answersInMcp?: true;
}

interface Protocol {
  adapter(service: ServiceConfig, folders?: CallerFolders): Adapter;
  capabilities(skill: SkillConfig): Capabilities;
}

const conversing = (): Capabilities => ({ kind: 'tool', fileTypes: ['*/*'], canAsk: true });

function mcpCapabilities(skill: SkillConfig): Capabilities {
  const common = { fileTypes: [], answersInMcp: true as const };
  if (skill.resources) return { ...common, kind: 'resources', isMcpOnly: true };
  if (skill.prompts) return { ...common, kind: 'prompts', isMcpOnly: true };
  return {
    ...common,
    kind: 'tool',
    isMcpOnly: isAppOnly(skill),
    argumentsOf: (parts) => argumentsFor(skill.lockedSchema ?? {}, parts),
  };
}

export const PROTOCOLS: Record<ServiceConfig['protocol'], Protocol> = {
  http: { adapter: () => ({ operation: httpOperation }), capabilities: conversing },
  a2a: {
    adapter: () => new A2aAdapter(),
    capabilities: () => ({ ...conversing(), choosesContexts: true, keepsPieces: true }),
  },
  rest: {
    adapter: () => ({ operation: restOperation }),
    capabilities: (skill) => ({
      kind: 'tool',
      fileTypes: fileTypesOf(skill),
      argumentsOf: (parts) => argumentsOf(withFilesInBody(skill, parts)),
      requiredFields: [...new Set([...skill.url.matchAll(FIELD)].map(([, name = '']) => name))],
    }),
  },
  mcp: {
    adapter: (service, folders) => new McpAdapter(service, folders),
    capabilities: mcpCapabilities,
  },
};

export const capabilitiesOf = perObject((skill: SkillConfig) =>
  PROTOCOLS[skill.service.protocol].capabilities(skill),
);
