@echo off
rem Set everything up, and open the app in a browser. Double-click it, or run:
rem   launch\app.bat [FOLDER] [--port N] [--no-browser]
rem The libraries go into POLLEN_HOME, whose path must be short: see install.py.
setlocal
for %%i in ("%~dp0..") do set "root=%%~fi"
if not defined POLLEN_HOME set "POLLEN_HOME=%LOCALAPPDATA%\pollen-jax"
set "python=%POLLEN_HOME%\Scripts\python.exe"
set "stamp=%POLLEN_HOME%\installed"
set PYTHONUTF8=1
rem This copy of pollen-jax runs, whichever one has installed the libraries.
set "PYTHONPATH=%root%"

fc /b "%root%\pyproject.toml" "%stamp%" >nul 2>&1 && goto run
echo Installing pollen-jax. The first time, this takes some minutes.
if not exist "%python%" py -3 -m venv "%POLLEN_HOME%"
if not exist "%python%" python -m venv "%POLLEN_HOME%"
if not exist "%python%" goto no_python
"%python%" "%root%\launch\install.py" || goto failed
copy /y "%root%\pyproject.toml" "%stamp%" >nul

:run
"%python%" -m pollen_jax app %*
if errorlevel 1 pause
exit /b

:no_python
echo Python was not found. Install 64-bit Python 3.11 or later from python.org, and start this again.

:failed
echo The installation failed, for the reason above. To start afresh, delete "%POLLEN_HOME%".
pause
exit /b 1
