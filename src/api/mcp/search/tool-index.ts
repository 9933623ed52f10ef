// Ranks an endpoint's tools for a query, with BM25. The benchmark's part `tool-search` measures it.

import MiniSearch, { type SearchResult } from 'minisearch';
import type { SkillConfig } from '../../../catalog/file/skill-schema.js';
import { endOfTurn } from '../../../platform/event-loop.js';
import { isAction, searchTermsOf, termsOfQuery } from './terms.js';

// A description starts with what the tool does, and goes on to permissions and special cases.
const SUMMARY_LENGTH = 200;
const INDEXED_LENGTH = 2000;
const TOOLS_PER_TURN = 16;
// These bound the work of one search. The rest of a longer query is ignored.
const QUERY_LENGTH = 1000;
const MOST_QUERY_TERMS = 40;
const SHORTEST_PREFIX = 4;
const WEIGHTS = { details: 0.1, action: 0.5, otherAction: 0.7 };

interface Entry {
  skill: SkillConfig;
  /** The distinct terms of its name and title. */
  heading: string[];
}

/** How much a tool's heading, beside its BM25 score, suggests that the query means this tool. */
function fitOf({ heading }: Entry, terms: string[]): number {
  // A heading with words that were not asked for names a more special tool.
  const shared = heading.filter((term) => terms.includes(term));
  const fit = 1 + shared.length / (heading.length || 1);
  const isOtherAction = terms.some(isAction) && heading.some(isAction) && !shared.some(isAction);
  return isOtherAction ? fit * WEIGHTS.otherAction : fit;
}

export class ToolIndex {
  private readonly entries: Entry[] = [];
  private readonly index = new MiniSearch({
    fields: ['heading', 'summary', 'details'],
    // It is given finished terms, joined by spaces.
    tokenize: (terms) => terms.split(' '),
    searchOptions: {
      boost: { details: WEIGHTS.details },
      boostTerm: (term) => (isAction(term) ? WEIGHTS.action : 1),
      prefix: (term) => term.length >= SHORTEST_PREFIX,
    },
  });

  /** Indexes the tools a few at a time, so that other requests are served in between. */
  static async of(tools: Iterable<[string, SkillConfig]>): Promise<ToolIndex> {
    const built = new ToolIndex();
    for (const [name, skill] of tools) {
      built.add(name, skill);
      if (built.entries.length % TOOLS_PER_TURN === 0) await endOfTurn();
    }
    return built;
  }

  /** Every allowed tool that shares a term with the query, best first. */
  search(query: string, isAllowed: (skill: SkillConfig) => boolean): SkillConfig[] {
    const terms = termsOfQuery(query.slice(0, QUERY_LENGTH)).slice(0, MOST_QUERY_TERMS);
    const entryOf = ({ id }: SearchResult): Entry => this.entries[id as number]!;
    const filter = (result: SearchResult): boolean => isAllowed(entryOf(result).skill);
    const ranked = this.index.search(terms.join(' '), { filter }).map((result) => {
      const entry = entryOf(result);
      // MiniSearch multiplies by the number of terms that matched, which favours long descriptions.
      const score = result.score / Math.sqrt(result.queryTerms.length);
      return { skill: entry.skill, score: score * fitOf(entry, terms) };
    });
    return ranked.sort((one, other) => other.score - one.score).map(({ skill }) => skill);
  }

  private add(name: string, skill: SkillConfig): void {
    const { title = '', description = '', tags, examples } = skill;
    const indexed = (text: string): string[] => searchTermsOf(text.slice(0, INDEXED_LENGTH));
    const heading = [...new Set(indexed(`${name} ${title}`))];
    const wordEnd = description.indexOf(' ', SUMMARY_LENGTH);
    const opening = wordEnd === -1 ? description : description.slice(0, wordEnd);
    const summary = [opening, ...examples];
    const details = [...tags, description.slice(opening.length)];
    this.index.add({
      id: this.entries.length,
      heading: heading.join(' '),
      summary: indexed(summary.join(' ')).join(' '),
      details: indexed(details.join(' ')).join(' '),
    });
    this.entries.push({ skill, heading });
  }
}
