// Elicitation: the questions that an MCP server asks of its caller, and their answers.

import { z } from 'zod';
import { jsonObject, optional } from '../parts.js';

/** A result of the stateless revision that is not complete. */
export const roundResult = z.object({
  resultType: z.string(),
  inputRequests: optional(jsonObject),
  requestState: optional(z.string()),
});
