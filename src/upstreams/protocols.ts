// The protocols that services speak. Other code asks for a skill's capabilities, and never tests
// its protocol.

import { FIELD } from '../catalog/file/placeholders.js';
import type { ServiceConfig, SkillConfig } from '../catalog/file/skill-schema.js';
import { perObject } from '../platform/memo.js';
import { A2aAdapter } from './a2a/adapter.js';
import type { Adapter } from './adapter.js';
import { httpOperation } from './http/operation.js';
import { McpAdapter } from './mcp/adapter.js';
import type { CallerFolders } from './mcp/caller-folders.js';
import { fileTypesOf } from './rest/files.js';
import { restOperation } from './rest/operation.js';

export interface Capabilities {
  /** How callers reach it. A `tool` is both an MCP tool and an A2A skill. */
  kind: 'tool';
  /** The media types of the files that it accepts. */
  fileTypes: string[];
  /** It may reply with a question, and take the answer in the same task. */
  canAsk?: true;
  /** It takes any named fields even without an inputSchema, and requires these. */
  requiredFields?: string[];
  /** Its parts were read from an MCP result, which can be rebuilt as the server wrote it. */
  answersInMcp?: true;
}

interface Protocol {
  adapter(service: ServiceConfig, folders?: CallerFolders): Adapter;
  capabilities(skill: SkillConfig): Capabilities;
}

const conversing = (): Capabilities => ({ kind: 'tool', fileTypes: ['*/*'], canAsk: true });

export const PROTOCOLS: Record<ServiceConfig['protocol'], Protocol> = {
  http: { adapter: () => ({ operation: httpOperation }), capabilities: conversing },
  a2a: { adapter: () => new A2aAdapter(), capabilities: conversing },
  rest: {
    adapter: () => ({ operation: restOperation }),
    capabilities: (skill) => ({
      kind: 'tool',
      fileTypes: fileTypesOf(skill),
      requiredFields: [...new Set([...skill.url.matchAll(FIELD)].map(([, name = '']) => name))],
    }),
  },
  mcp: {
    adapter: (service, folders) => new McpAdapter(service, folders),
    capabilities: () => ({ kind: 'tool', fileTypes: [], answersInMcp: true }),
  },
};

export const capabilitiesOf = perObject((skill: SkillConfig) =>
  PROTOCOLS[skill.service.protocol].capabilities(skill),
);
