# The example skills. Build it from the repository's root.
FROM node:24-bookworm-slim
WORKDIR /app
COPY examples/package.json examples/package-lock.json ./
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund && npm cache clean --force
COPY examples .

USER 1000:1000
ENV NODE_ENV=production EXAMPLES_HOST=0.0.0.0
EXPOSE 9001
CMD ["node", "service.mjs"]
