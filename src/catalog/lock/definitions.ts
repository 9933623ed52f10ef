// What a service offers, in the one form that every kind of description is read into.

import type { JsonObject } from '../../platform/json/json.js';
import type { RestRequest } from '../file/rest-request.js';

/** One operation or tool, as the lock holds it. */
export interface Definition {
  /** The tool's name, or the operationId, or one made from the method and path. */
  name: string;
  title?: string;
  description?: string;
  tags?: string[];
  /** Self-contained. Circular references stay references, under `$defs`. */
  inputSchema: JsonObject;
  outputSchema?: JsonObject;
  annotations?: JsonObject;
  /** MCP only. */
  icons?: JsonObject[];
  _meta?: JsonObject;
  /** OpenAPI only. */
  request?: RestRequest;
}

/** An MCP prompt or resource template, with every field that its server lists. */
export type Prompt = JsonObject & { name: string };
export type Template = JsonObject & { uriTemplate: string };

/** The prompts that a service's `prompts` patterns include. */
export interface PromptOffer {
  include: string[];
  definitions: Prompt[];
}

/** A service's `resources` patterns, and the templates that they include. */
export interface ResourceOffer {
  include: string[];
  templates: Template[];
}

/** An operation or tool that cannot work through the gateway. */
interface LeftOut {
  name: string;
  reason: string;
}

/** What was read from a service's OpenAPI document, or from an MCP server. */
export interface Description {
  /** OpenAPI only: the default base URL, from the document. */
  url?: string;
  definitions: Definition[];
  leftOut: LeftOut[];
  /** OpenAPI only: for each operation that was numbered, the name that it repeats. */
  repeatedNames?: Map<string, string>;
  instructions?: string;
  prompts?: Prompt[];
  templates?: Template[];
  /** The URIs that the server lists now. They are reported, and never pinned. */
  resourceUris?: string[];
  /** Whether the server completes arguments. */
  completes?: boolean;
}
