# Made-up trades, their volume by symbol, and a line for each large one. It needs no database.
#
#   npx ringside serve example.yaml
#   curl -N localhost:3000/live/volume
#   curl localhost:3000/ringside/topics/volume/rows
#   curl localhost:3000/ingest/trades -H 'content-type: application/json' -d '{"symbol":"MINE","quantity":999}'

server:
  host: ${HOST:-127.0.0.1}
  port: ${PORT:-3000}
  token: ${RINGSIDE_TOKEN:-}

sources:
  - name: trades
    columns:
      symbol: text
      quantity: int
    capacity: 10000
    connector:
      type: mock
      rate: ${RATE:-20}
      values:
        symbol: [ACME, BOLT, CORK]
        quantity: { min: 1, max: 1000 }

views:
  - name: volume
    sql: |
      SELECT symbol, count(*) AS trades, sum(quantity) AS quantity
      FROM trades
      GROUP BY symbol

reactions:
  - name: large-trades
    type: log
    topics: [trades]
    where: quantity > 990

ingest:
  sources: [trades]

clients:
  topics: [volume]

management: true
