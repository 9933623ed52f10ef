# yaml-language-server: $schema=../ostiary.schema.json
# The gateway's configuration in docker-compose.yml. Replace the example skills with your own.
name: Reference desk
publicUrl: ${PUBLIC_URL}

# nginx.conf and stop_grace_period are set to fit these, and the longest skill timeout (60s).
limits: { requestBytes: 1048576 }
shutdownGrace: 65s

defaultPlan: free
plans:
  free: {}
  pro: { default: 15/minute, expensive: 2/minute }
  enterprise: { default: [600/minute, 1000000/month], expensive: 2/minute }

defaultSkill: catholic_qa
skills:
  catholic_qa:
    url: ${EXAMPLES_URL}/qa
    pool: expensive
    description: Answers a question on the liturgical year, with citations.
  document_search:
    url: ${EXAMPLES_URL}/search
    description: Finds documents from a few keywords.
  document_fetch:
    url: ${EXAMPLES_URL}/fetch
    description: Returns a whole document, given only its id, such as easter.md.
  liturgical_readings:
    url: ${EXAMPLES_URL}/readings
    description: Gives the celebration, season and colour of a date, written as YYYY-MM-DD.
  saints_of_the_day:
    url: ${EXAMPLES_URL}/saints
    description: Lists the saints of a date, written as YYYY-MM-DD.
  movable_feasts:
    url: ${EXAMPLES_URL}/feasts
    background: true
    maxInFlight: 8
    description: Dates the movable feasts in a range of years, such as 2027-2076.
