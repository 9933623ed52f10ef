# yaml-language-server: $schema=../ostiary.schema.json
# The gateway's configuration for the example skills. `npm start` runs it.
# Only `plans`, and `services` or `skills`, are required; docs/reference/configuration.md lists every key.

# What the public agent card says.
name: Reference desk
description: Answers questions on the liturgical year, and looks up days in the Roman calendar.

# Where callers reach the gateway. Needed behind a proxy, or when HOST is 0.0.0.0.
# publicUrl: https://agents.example.com

# Customers sign in at /portal, and from any MCP client that is given the gateway's URL.
portal: true

# With no `auth`, callers use tokens from `ostiary token`. To accept your OAuth server's instead:
# auth:
#   issuer: https://id.example.com
#   audience: https://agents.example.com
#   planClaim: plan

# The plan of a caller whose token names none.
defaultPlan: free

# What skills' costs and plans' budgets are counted in: a currency, tokens or credits.
unit: USD

# A plan gives limits to each pool that it may use. A pool is a name that skills share.
# second, minute and hour are rolling windows; day and month are calendar periods in UTC.
# `total` limits all of a plan's pools together.
plans:
  free: {} # No pools, so every call is refused: "Paid plan required".
  pro: { default: 15/minute, expensive: 2/minute, total: 5 USD/month }
  organization:
    default: 15/minute
    expensive: 2/minute
    total: [20 USD/month, 1 USD/day per member]
  enterprise: { default: [600/minute, 1000000/month], expensive: 2/minute, total: 100 USD/month }

# The skill for an A2A message that has no metadata.skillId.
defaultSkill: catholic_qa

# A service gives many skills at once: here calendar_getDay and calendar_findCelebrations. Callers
# see what ostiary.lock.json holds, which `ostiary sync` wrote from the service's description.
# ${NAME} is filled in from the environment. `npm start` sets EXAMPLES_URL.
services:
  calendar:
    openapi: ${EXAMPLES_URL}/calendar/openapi.yaml
    include: ['*']
    public: true # Imported skills are on the public agent card only with this.

# None of these skills has an `inputSchema`, because a schema makes a data part compulsory and
# they all take plain text too. Over MCP each is then a tool with one argument, `text`, so each
# description tells a model what to put there.
skills:
  catholic_qa:
    url: ${EXAMPLES_URL}/qa
    pool: expensive # A skill that names no pool draws on `default`.
    cost: # A call holds `max` while it runs, and is then charged by the figures in its reply.
      max: 0.25
      base: 0.01
      per: { usage.words_read: 0.1/1000, usage.words_written: 0.5/1000 }
    timeout: 60s # For the whole exchange. This is the default.
    mcpName: chat # Its name as an MCP tool. The default is the skill's id.
    description: >-
      Answers a question from the documents on the liturgical year, with citations.
      Send one complete question as the text.
    tags: [questions, liturgy] # Tags and examples go on the agent card.
    examples:
      - How is the date of Easter calculated?
      - When does Lent begin?

  document_search:
    url: ${EXAMPLES_URL}/search
    mcpName: search
    description: >-
      Searches the documents, and returns the best ten with their ids and snippets.
      Send a few keywords as the text.
    tags: [documents, search]
    examples: [date of Easter, rose vestments]

  document_fetch:
    url: ${EXAMPLES_URL}/fetch
    mcpName: fetch
    description: >-
      Returns one whole document. Send only its id as the text, exactly as a search gave it,
      such as easter.md.
    tags: [documents]
    examples: [easter.md]

  liturgical_readings:
    url: ${EXAMPLES_URL}/readings
    mcpName: get_mass_readings
    description: >-
      Gives a date's celebration, season, colour and lectionary cycles, and its Mass readings if
      the service has them. Send only the date as the text: YYYY-MM-DD, today, tomorrow or yesterday.
    tags: [calendar, liturgy]
    examples: [today, '2027-03-28']

  saints_of_the_day:
    url: ${EXAMPLES_URL}/saints
    mcpName: get_martyrology
    description: >-
      Lists the saints of a date in the General Roman Calendar. Send only the date as the text:
      YYYY-MM-DD, today, tomorrow or yesterday. Given a day such as 4 October, it asks for the year.
    tags: [calendar, saints]
    examples: [today, '2027-10-04']

  movable_feasts:
    url: ${EXAMPLES_URL}/feasts
    background: true # Long work: A2A callers can stream it, poll it and cancel it.
    maxInFlight: 8 # It keeps a processor busy, so a ninth call at once is turned away, unbilled.
    description: >-
      Gives the dates of Ash Wednesday, Easter, the Ascension, Pentecost and the start of Advent,
      one line for each year. Send only a year or a range of up to 200 years as the text,
      such as 2027-2076.
    tags: [calendar, streaming]
    examples: [2027-2076]
