# One image for the server and the workers. Build it from the checkout's root.
FROM python:3.11-slim AS build
ARG EXTRAS=server,temporal,memory,data,mcp,providers
WORKDIR /source
COPY . .
RUN python -m venv /opt/retinue \
    && /opt/retinue/bin/pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.11-slim
COPY --from=build /opt/retinue /opt/retinue
RUN useradd --create-home --uid 1000 retinue
USER 1000
ENV PATH=/opt/retinue/bin:$PATH RETINUE_HOME=/home/retinue/.retinue PYTHONUNBUFFERED=1
WORKDIR /team
ENTRYPOINT ["retinue"]
CMD ["serve", "--host", "0.0.0.0"]
