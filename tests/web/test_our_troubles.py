import socket


async def test_our_trouble_is_a_503_and_is_counted(serve, site):
    with socket.create_server(("127.0.0.1", 0)) as free:
        proxy = f"http://127.0.0.1:{free.getsockname()[1]}"
    app = await serve(proxy=proxy)
    response = await app.http.post("/v1/users/ada/subscriptions", json={"url": site.url()})
    problem = await response.json()
    assert (response.status, problem["code"], problem["retry_after"]) == (503, "our_trouble", 5)
    await app.services.metrics.save()
    metrics = await (await app.http.get("/metrics")).text()
    assert 'youfeed_our_troubles_total{shortage="proxy"} 1.0' in metrics
